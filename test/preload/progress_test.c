/* Nothing that holds one thread up holds up the others, and nobody starves. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static atomic_bool released;

THREAD(read_page)
{
    return (void *)(long)*(volatile char *)arg;
}

TEST(a_page_fault_is_served_by_another_thread)
{
    enum { PAGE = 4096 };
    static char content[PAGE] = {42};
    int fd = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    skip_unless(fd >= 0, "userfaultfd");
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register range = {{(uintptr_t)page, PAGE}, UFFDIO_REGISTER_MODE_MISSING, 0};
    EXPECT(ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    EXPECT(ioctl(fd, UFFDIO_REGISTER, &range) == 0);
    pthread_t thread = start(read_page, page);
    sleep_ms(SETTLE_MS);
    struct uffd_msg message;
    EXPECT(read(fd, &message, sizeof message) == sizeof message);
    struct uffdio_copy copy = {.dst = (uintptr_t)page, .src = (uintptr_t)content, .len = PAGE};
    EXPECT(ioctl(fd, UFFDIO_COPY, &copy) == 0 && (long)finish(thread) == 42);
}

THREAD(open_for_writing)
{
    EXPECT(open(arg, O_WRONLY) >= 0);
    return NULL;
}

TEST(a_lease_is_given_up_while_another_thread_waits_to_open)
{
    char path[64];
    int written = temporary_file();
    snprintf(path, sizeof path, "/proc/self/fd/%d", written);
    int fd = open(path, O_RDONLY);
    close(written);
    signal(SIGIO, SIG_IGN);
    skip_unless(fcntl(fd, F_SETLEASE, F_RDLCK) == 0, "leases");
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    pthread_t thread = start(open_for_writing, path);
    AWAIT(fcntl(fd, F_GETLEASE) == F_UNLCK);
    EXPECT(fcntl(fd, F_SETLEASE, F_UNLCK) == 0);
    finish(thread);
}

static atomic_bool child_runs;

static int wait_for_release(void *unused UNUSED)
{
    for (child_runs = true; !released;)
        sched_yield();
    return 7;
}

/* The child shares this process's memory. */
static long run_child(int flags)
{
    static char stack[64 << 10] __attribute__((aligned(16)));
    pid_t child = clone(wait_for_release, stack + sizeof stack, CLONE_VM | SIGCHLD | flags, NULL);
    EXPECT(child > 0);
    return finish_child(child);
}

THREAD(wait_for_child)
{
    return (void *)run_child((int)(long)arg);
}

TEST_LOOP(a_child_that_shares_memory_can_wait_for_another_thread, 2)
{
    pthread_t thread = start(wait_for_child, (void *)(long)(_i ? CLONE_VFORK : 0));
    AWAIT(child_runs);
    released = true;
    EXPECT((long)finish(thread) == 7);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

THREAD(relock)
{
    while (!released) {
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

TEST(a_thread_that_polls_under_a_mutex_lets_others_have_it)
{
    pthread_t thread = start(relock, NULL);
    for (int i = 0; i < 50; i++) {
        sleep_ms(1);
        EXPECT(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
    }
    released = true;
    finish(thread);
}

static int token[2];
static atomic_int served;

THREAD(pass_token)
{
    char byte;
    for (bool first = true; !released; first = false) {
        EXPECT(read(token[0], &byte, 1) == 1);
        served += first;
        EXPECT(write(token[1], &byte, 1) == 1);
    }
    return NULL;
}

TEST(a_token_in_a_pipe_reaches_every_thread)
{
    pthread_t threads[4];
    EXPECT(pipe(token) == 0);
    for (int i = 0; i < COUNT(threads); i++)
        threads[i] = start(pass_token, NULL);
    EXPECT(write(token[1], "x", 1) == 1);
    AWAIT(served == COUNT(threads));
    for (int turn = 0; turn < 20; turn++) {
        char byte;
        sleep_ms(1);
        EXPECT(read(token[0], &byte, 1) == 1 && write(token[1], &byte, 1) == 1);
    }
    released = true;
    for (int i = 0; i < COUNT(threads); i++)
        finish(threads[i]);
}

static atomic_long turn;

THREAD(take_turns_by_spinning)
{
    for (long next = (long)arg; next < 100; next += 2) {
        while (turn != next)
            continue;
        turn++;
    }
    return NULL;
}

TEST(threads_can_spin_on_each_other)
{
    run_threads(2, take_turns_by_spinning);
    EXPECT(turn == 100);
}
