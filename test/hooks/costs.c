/* These tests count system calls, or refuse those that a call should not need. */
#include "test/hooks/hooks.h"
#include "test/preload/deny.h"

#include <signal.h>
#include <spawn.h>
#include <sys/sendfile.h>
#include <sys/single_threaded.h>
#include <sys/wait.h>

static volatile sig_atomic_t trapped;

static void count_trap(int unused)
{
    (void)unused;
    trapped = trapped + 1;
}

/* From now on this thread's calls of `number` are counted in `trapped` and not made. */
static void trap_call(unsigned number)
{
    skip_unless(!is_emulated(), "seccomp");
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    EXPECT(signal(SIGSYS, count_trap) != SIG_ERR);
    EXPECT_OK(give_up_new_privileges());
    EXPECT_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}));
}

enum { CLOSED_ON_EXEC, INHERITED, COPIED_BY_ACTION, FATES };

/* Each wait on a shared socket must ask for its timeout, which another process can change. */
SCENARIO_LOOP(starting_a_program_slows_only_the_sockets_that_it_can_inherit, FATES)
{
    enum { WAITS = 3 };
    link_t link = link_open(TCP);
    EXPECT_OK(fcntl(link.in, F_SETFD, variant == INHERITED ? 0 : FD_CLOEXEC));
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(read(link.in, &(char){0}, 1)), 1);
    if (variant == COPIED_BY_ACTION) {
        pid_t child;
        posix_spawn_file_actions_t actions;
        EXPECT_OK(posix_spawn_file_actions_init(&actions));
        EXPECT_OK(posix_spawn_file_actions_adddup2(&actions, link.in, STDIN_FILENO));
        EXPECT_OK(posix_spawnp(&child, "true", &actions, NULL, (char *[]){"true", NULL}, environ));
        EXPECT_EQ(waitpid(child, NULL, 0), child);
        EXPECT_OK(posix_spawn_file_actions_destroy(&actions));
    } else {
        EXPECT_OK(system("true")); /* NOLINT(cert-env33-c) */
    }
    send_text(link.out, "x");
    receive_text(link.in, "x");
    trap_call(SYS_getsockopt);
    for (int i = 0; i < WAITS; i++) {
        cue_write(link.out, "x");
        EXPECT_EQ(PARKS(read(link.in, &(char){0}, 1)), 1);
    }
    EXPECT(variant == CLOSED_ON_EXEC ? trapped == 0 : trapped >= WAITS);
}

SCENARIO(connect_and_sendfile_need_no_timer_where_nobody_can_look)
{
    skip_unless(__libc_single_threaded, "a process with one thread");
    int file = temporary_file();
    EXPECT_EQ(pwrite(file, pattern(), BIG, 0), BIG);
    trap_call(SYS_timer_create);
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    EXPECT_OK(connect_to(fd, listening_socket(AF_INET, 1)));
    connected_socket(listening_socket(AF_UNIX, 1));
    link_t link = link_open(TCP);
    cue_receive_pattern(link.in, BIG);
    EXPECT_EQ(PARKS(sendfile(link.out, file, NULL, BIG)), BIG);
    EXPECT(!really_nonblocking(fd) && !really_nonblocking(link.out));
    EXPECT_EQ(trapped, 0);
}

static void *set_flag(void *flag)
{
    *(bool *)flag = true;
    return NULL;
}

/* A datagram that its receiver has no room for is dropped, so neither call ever waits. */
SCENARIO_LOOP(calls_that_never_wait_still_give_others_a_turn, 2)
{
    static bool ran;
    ran = false;
    link_t link = link_open(UDP);
    int file = temporary_file();
    send_text(file, "x");
    struct mmsghdr message = {.msg_hdr = {.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1}};
    EXPECT_OK(co_spawn(NULL, NULL, set_flag, &ran));
    for (int i = 0; i < 5000 && !ran; i++)
        EXPECT_EQ(variant ? sendfile(link.out, file, &(off_t){0}, 1)
                          : sendmmsg(link.out, &message, 1, 0),
                  1);
    EXPECT(ran);
}
