#include "launcher/entry/sandbox.h"

#include "base/linux.h"
#include "launcher/signal/signal.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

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
/* It can do without these, so a filter may make them fail. */
static const short optional[] = {
    SYS_capget, SYS_epoll_pwait2, SYS_get_robust_list, SYS_getpriority, SYS_membarrier,
    SYS_memfd_create, SYS_pidfd_open, SYS_preadv2, SYS_pwritev2, SYS_rseq, SYS_sched_getparam,
    SYS_semtimedop, SYS_signalfd4, SYS_statfs, SYS_uname, SYS_waitid,
};
/* clang-format on */

/* No call can wait or do harm with these arguments. */
static bool is_denied(long number)
{
    long result = sys_gate(-1, number == SYS_futex ? FUTEX_WAKE : -1, -1, -1, -1, -1, number);
    return result == -EPERM || result == -EACCES || result == -ENOSYS;
}

static void on_signal(int number)
{
    (void)number;
}

static bool handler_returns(void)
{
    enum { HAS_RESTORER = 0x04000000 };
    const long action[] = {(long)on_signal, HAS_RESTORER, (long)sys_gate_sigreturn, 0};
    if (sys(rt_sigaction, SIGURG, action, NULL, sizeof(signal_set)))
        return false;
    mask_replace(~SIGNAL_BIT(SIGURG), NULL);
    return !sys(tgkill, sys(getpid, 0), sys(gettid, 0), SIGURG);
}

/* SIGSYS is blocked, so a filter's trap ends this child and runs no handler of the program's. */
static bool calls_pass(void)
{
    /* Either call prevents a core dump, and a filter may end the child for the second. Of all
     * limits, only 1 also stops a dump to a pipe. */
    const struct rlimit no_core = {1, 1};
    sys(prlimit64, 0, RLIMIT_CORE, &no_core);
    sys(prctl, PR_SET_DUMPABLE, 0);
    for (size_t i = 0; i < count_of(optional); i++)
        is_denied(optional[i]);
    for (size_t i = 0; i < count_of(needed); i++)
        if (is_denied(needed[i]))
            return false;

    /* Filters often look at the arguments of these, or allow no return from a handler. */
    char name[16];
    long page = sys(mmap, NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sys(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
    return !sys_failed(page) && !sys(mprotect, page, 1, PROT_READ | PROT_WRITE | PROT_EXEC) &&
           !sys(prctl, PR_GET_NAME, name) && !sys(prctl, PR_SET_NAME, name) && handler_returns();
}

const char *sandbox_obstacle(void)
{
    /* This child sends no SIGCHLD, and a debugger does not take it for a thread. */
    long child = sys(clone, CLONE_UNTRACED);
    if (!child)
        sys(exit_group, !calls_pass());
    int status = 0;
    if (child < 0 || sys(wait4, child, &status, __WALL) != child)
        return "it cannot start a process to try its seccomp filter";
    return status ? "a seccomp filter forbids calls that corun needs" : NULL;
}
