#include "launcher/command/sandbox.h"

#ifdef __x86_64__
#include "base/linux.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The library makes these calls where the program has made none, or another. */
/* clang-format off */
static const short needed[] = {
    SYS_accept4, SYS_clock_gettime, SYS_clock_nanosleep, SYS_epoll_create1, SYS_epoll_ctl,
    SYS_epoll_pwait, SYS_eventfd2, SYS_fcntl, SYS_fstat, SYS_fstatfs, SYS_futex, SYS_getpid,
    SYS_getrusage, SYS_getsockopt, SYS_gettid, SYS_getuid, SYS_ioctl, SYS_lseek, SYS_madvise,
    SYS_munmap, SYS_newfstatat, SYS_pipe2, SYS_poll, SYS_ppoll, SYS_prlimit64, SYS_recvfrom,
    SYS_recvmsg, SYS_rt_sigaction, SYS_rt_sigpending, SYS_rt_sigprocmask, SYS_rt_sigqueueinfo,
    SYS_rt_sigtimedwait, SYS_rt_tgsigqueueinfo, SYS_sched_getaffinity, SYS_sched_getscheduler,
    SYS_sched_yield, SYS_sendmsg, SYS_sendto, SYS_set_robust_list, SYS_set_tid_address,
    SYS_sigaltstack, SYS_tgkill, SYS_timer_create, SYS_timer_delete, SYS_timer_settime,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_write, SYS_writev,
};
/* It and the command can do without these, so a filter may make them fail. */
static const short optional[] = {
    SYS_capget, SYS_epoll_pwait2, SYS_get_robust_list, SYS_getpriority, SYS_getxattr,
    SYS_membarrier,
    SYS_memfd_create, SYS_pidfd_open, SYS_preadv2, SYS_pwritev2, SYS_rseq, SYS_sched_getparam,
    SYS_semtimedop, SYS_signalfd4, SYS_statfs, SYS_uname, SYS_waitid,
};
/* clang-format on */

/* No call can wait or do harm with these arguments. */
static bool is_denied(long number)
{
    return syscall(number, -1L, number == SYS_futex ? (long)FUTEX_WAKE : -1L, -1L, -1L, -1L, -1L) <
               0 &&
           (errno == EPERM || errno == EACCES || errno == ENOSYS);
}

static void on_signal(int number)
{
    (void)number;
}

static bool calls_pass(void)
{
    /* A filter's trap must end this child, and leave no core dump. */
    prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL);
    signal(SIGSYS, SIG_DFL);
    for (size_t i = 0; i < sizeof optional / sizeof *optional; i++)
        is_denied(optional[i]);
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (is_denied(needed[i]))
            return false;

    /* Filters often look at the arguments of these, or allow no return from a handler. */
    char name[16];
    void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0UL, 0UL, 0UL);
    signal(SIGURG, on_signal);
    return page != MAP_FAILED && !mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC) &&
           !prctl(PR_GET_NAME, name) && !prctl(PR_SET_NAME, name) && !raise(SIGURG);
}

bool sandbox_allows_corun(void)
{
    /* This child sends no SIGCHLD, which the program could find pending. */
    pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (!child)
        _exit(!calls_pass());
    int status;
    return child > 0 && waitpid(child, &status, __WALL) == child && !status;
}
#else
bool sandbox_allows_corun(void)
{
    return true; /* The library is never used on this machine. */
}
#endif
