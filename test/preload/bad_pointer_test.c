/* A call that is given an unusable address fails with EFAULT. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { BAD = -77, SET_SIZE = 8 };

static int zero;
static const long calls[][7] = {
    {SYS_rt_sigprocmask, -1, BAD, 0, SET_SIZE},
    {SYS_rt_sigprocmask, SIG_BLOCK, 0, BAD, SET_SIZE},
    {SYS_rt_sigaction, SIGUSR1, BAD, 0, SET_SIZE},
    {SYS_rt_sigaction, SIGUSR1, 0, BAD, SET_SIZE},
    {SYS_rt_sigpending, BAD, SET_SIZE},
    {SYS_rt_sigsuspend, BAD, SET_SIZE},
    {SYS_rt_sigtimedwait, BAD, 0, 0, SET_SIZE},
    {SYS_sigaltstack, BAD},
    {SYS_sigaltstack, 0, BAD},
    {SYS_signalfd4, -1, BAD, SET_SIZE},
    {SYS_ppoll, 0, 0, 0, BAD, SET_SIZE},
    {SYS_timer_create, CLOCK_MONOTONIC, BAD, BAD},
    {SYS_openat, AT_FDCWD, BAD, O_RDONLY},
    {SYS_newfstatat, AT_FDCWD, BAD, BAD},
    {SYS_prctl, PR_SET_NAME, BAD},
    {SYS_prctl, PR_GET_NAME, BAD},
    {SYS_sched_setaffinity, 0, SET_SIZE, BAD},
    {SYS_capget, BAD, BAD},
    {SYS_capset, BAD, BAD},
    {SYS_sched_setparam, 0, BAD},
    {SYS_sched_getparam, 0, BAD},
    {SYS_sched_setscheduler, 0, SCHED_OTHER, BAD},
    {SYS_sched_setattr, 0, BAD},
    {SYS_fcntl, STDERR_FILENO, F_SETOWN_EX, BAD},
    {SYS_poll, BAD, 1, 1},
    {SYS_ppoll, BAD, 1},
    {SYS_ppoll, 0, 0, BAD},
    {SYS_select, 1, BAD},
    {SYS_select, 1, 0, 0, BAD},
    {SYS_select, 0, 0, 0, 0, BAD},
    {SYS_pselect6, 1, 0, BAD},
    {SYS_pselect6, 0, 0, 0, 0, BAD},
    {SYS_nanosleep, BAD},
    {SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, BAD},
    {SYS_futex, BAD, FUTEX_WAIT_PRIVATE},
    {SYS_futex, BAD, FUTEX_WAIT_BITSET, 0, 0, 0, FUTEX_BITSET_MATCH_ANY},
    {SYS_futex, (long)&zero, FUTEX_WAIT_PRIVATE, 0, BAD},
    {SYS_futex, BAD, FUTEX_LOCK_PI_PRIVATE},
    {SYS_futex, BAD, FUTEX_UNLOCK_PI_PRIVATE},
};

THREAD(make_calls)
{
    long bad = (long)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* No fault of the kernel's own depends on the mask. */
    mask(SIG_BLOCK, SIGSEGV);
    for (int i = 0; i < COUNT(calls); i++) {
        long word[COUNT(*calls)];
        for (int j = 0; j < COUNT(word); j++)
            word[j] = calls[i][j] == BAD ? bad : calls[i][j];
        if (syscall(word[0], word[1], word[2], word[3], word[4], word[5], word[6]) != -1 ||
            errno != EFAULT)
            ck_abort_msg("call %d: %s", i, strerror(errno));
    }
    return NULL;
}

TEST(calls_about_threads_signals_and_waits_refuse_a_bad_pointer)
{
    finish(start(make_calls, NULL));
}

THREAD(select_with_constant_timeout)
{
    static const struct timeval timeout = {0, 1000};
    EXPECT(syscall(SYS_select, 0, NULL, NULL, NULL, &timeout) == 0);
    return NULL;
}

TEST(a_timeout_in_read_only_memory_is_left_as_it_is)
{
    finish(start(select_with_constant_timeout, NULL));
}
