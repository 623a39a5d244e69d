/* A call that is given an unusable address fails with EFAULT. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { BAD = -77, SET_SIZE = 8 };

static const long calls[][6] = {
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
        if (syscall(word[0], word[1], word[2], word[3], word[4], word[5]) != -1 || errno != EFAULT)
            ck_abort_msg("call %d: %s", i, strerror(errno));
    }
    return NULL;
}

TEST(calls_about_threads_and_signals_refuse_a_bad_pointer)
{
    finish(start(make_calls, NULL));
}
