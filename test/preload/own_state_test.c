/* Calls in which the kernel looks at the calling thread, or finds one by its id. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

THREAD(name_self_by_id)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, gettid()};
    struct __user_cap_data_struct present[_LINUX_CAPABILITY_U32S_3];
    EXPECT(syscall(SYS_capget, &header, present) == 0);
    EXPECT(syscall(SYS_capset, &header, present) == 0);

    char from = 'x', to = 0;
    long size =
        process_vm_readv(gettid(), &(struct iovec){&to, 1}, 1, &(struct iovec){&from, 1}, 1, 0);
    /* A container may forbid the call. */
    EXPECT(size == 1 ? to == 'x' : errno == EPERM || errno == ENOSYS);
    return NULL;
}

TEST(a_thread_can_name_itself_by_its_id)
{
    finish(start(name_self_by_id, NULL));
}

static atomic_bool released;

THREAD(spin)
{
    while (!released)
        continue;
    return NULL;
}

TEST(a_sleep_on_another_threads_clock_lasts_until_that_has_run)
{
    clockid_t clock;
    pthread_t thread = start(spin, NULL);
    EXPECT(pthread_getcpuclockid(thread, &clock) == 0);
    double before = seconds_on(clock);
    EXPECT(clock_nanosleep(clock, 0, &(struct timespec){0, 30000000}, NULL) == 0);
    EXPECT(seconds_on(clock) - before >= 0.03);
    released = true;
    finish(thread);
}

enum { LOWEST_PRIORITY = 19 };

static void expect_low_priority_on_one_cpu(void)
{
    cpu_set_t cpus;
    EXPECT(getpriority(PRIO_PROCESS, 0) == LOWEST_PRIORITY);
    EXPECT(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1);
}

THREAD(step_back_and_fork)
{
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    EXPECT(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    EXPECT(setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY) == 0);
    EXPECT(finish_child(start_child(expect_low_priority_on_one_cpu)) == 0);
    return NULL;
}

TEST(a_child_inherits_the_priority_and_affinity_of_the_thread_that_forks)
{
    finish(start(step_back_and_fork, NULL));
}

THREAD(confine_self_and_fail_to_exec)
{
    EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    EXPECT_ERROR(execl("/no/such/program", "program", NULL), ENOENT);
    return NULL;
}

TEST(a_failed_exec_does_not_confine_the_other_threads)
{
    int before = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0);
    finish(start(confine_self_and_fail_to_exec, NULL));
    EXPECT(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == before);
}

static int terminal;

THREAD(take_terminal)
{
    mask(SIG_BLOCK, SIGTTOU);
    EXPECT(tcsetpgrp(terminal, getpgrp()) == 0);
    return NULL;
}

static void be_background_job(void)
{
    EXPECT(setpgid(0, 0) == 0);
    signal(SIGTTOU, SIG_DFL);
    finish(start(take_terminal, NULL));
}

static void lead_session(void)
{
    int master = posix_openpt(O_RDWR);
    EXPECT(master >= 0 && unlockpt(master) == 0 && setsid() > 0);
    terminal = open(ptsname(master), O_RDWR);
    signal(SIGHUP, SIG_IGN);
    EXPECT(tcgetpgrp(terminal) == getpid() && finish_child(start_child(be_background_job)) == 0);
}

TEST(a_thread_that_blocks_sigttou_can_take_the_terminal)
{
    EXPECT(finish_child(start_child(lead_session)) == 0);
}

static atomic_uint word;

THREAD(wait_by_vector)
{
    struct futex_waitv waiter = {.uaddr = (uintptr_t)&word, .flags = FUTEX_32 | FUTEX_PRIVATE_FLAG};
    long result = syscall(SYS_futex_waitv, &waiter, 1, 0, NULL, 0);
    EXPECT(result == 0 || errno == EAGAIN || errno == ENOSYS || errno == EPERM);
    return NULL;
}

TEST(futex_waitv_hears_a_wake_or_is_absent)
{
    pthread_t thread = start(wait_by_vector, NULL);
    sleep_ms(SETTLE_MS);
    word = 1;
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    finish(thread);
}

TEST(the_first_thread_fails_to_start_when_memory_has_run_out)
{
    struct rlimit limit;
    pthread_t thread;
    EXPECT(getrlimit(RLIMIT_AS, &limit) == 0);
    EXPECT(setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max}) == 0);
    int error = pthread_create(&thread, NULL, spin, NULL);
    EXPECT(setrlimit(RLIMIT_AS, &limit) == 0 && error == EAGAIN);
    released = true;
    finish(start(spin, NULL));
}
