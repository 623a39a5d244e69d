#include "test/differential/support/processes.h"

#include "test/differential/support/actors.h"
#include "test/differential/support/descriptors.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

int signals_handled;

bool is_emulated(void)
{
    return unseen_syscall(SYS_preadv2, -1, NULL, 0, 0, 0, 0) < 0 && errno == ENOSYS;
}

bool linux_is_at_least(const char *version)
{
    struct utsname system;
    EXPECT_OK(uname(&system));
    return strverscmp(system.release, version) >= 0;
}

pid_t child_start(void (*fn)(int), int number)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        fn(number);
        _exit(0);
    }
    return child;
}

void child_join(pid_t child)
{
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

held_child_t child_hold(void (*prepare)(int), int number)
{
    link_t link = link_open(UNIX_STREAM);
    pid_t child = MUST(fork());
    if (child == 0) {
        char byte;
        EXPECT_OK(close(link.out));
        if (prepare)
            prepare(number);
        send_text(link.in, "ready");
        _exit(read(link.in, &byte, 1) == 1 ? HELD_STATUS : 1);
    }
    EXPECT_OK(close(link.in));
    receive_text(link.out, "ready");
    return (held_child_t){child, link.out};
}

sigset_t block_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
    return set;
}

void handle_signal(int number, void (*handler)(int))
{
    EXPECT_OK(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL));
}

static void on_signal(int number)
{
    (void)number;
    count_add(&signals_handled, 1);
}

void count_signal(int number)
{
    handle_signal(number, on_signal);
}
