#include "launcher/entry/calls.h"

#include "base/linux.h"
#include "base/log.h"
#include "io/io.h"
#include "launcher/entry/entry.h"
#include "launcher/process/process.h"
#include "launcher/process/security.h"
#include "launcher/signal/calls.h"
#include "launcher/signal/timer.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/futex.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/proc.h"
#include "launcher/thread/sched_attrs.h"
#include "launcher/thread/waits.h"

#include <asm/prctl.h>
#include <sys/prctl.h>

bool call_is_direct(const greg_t *registers, struct sys_call *direct)
{
    *direct = call_in(registers[ENTRY_NUMBER], registers);
    return io_call_directly(direct);
}

/* After a real system call every return is mispredicted, so the busiest calls pass over io_call,
 * and their handlers leave no frame. */
static long read_call(struct sys_call *call)
{
    return io_read((int)call->arg[0], (void *)call->arg[1], call->arg[2]);
}

static long write_call(struct sys_call *call)
{
    int fd = (int)call->arg[0];
    if (unlikely(fd == thread_self->name_fd) && fd >= 0)
        return name_write_call(call);
    return io_write(fd, (void *)call->arg[1], call->arg[2]);
}

static long recvfrom_call(struct sys_call *call)
{
    const long *arg = call->arg;
    return io_recvfrom((int)arg[0], (void *)arg[1], arg[2], (int)arg[3], (void *)arg[4],
                       (void *)arg[5]);
}

static long sendto_call(struct sys_call *call)
{
    const long *arg = call->arg;
    return io_sendto((int)arg[0], (void *)arg[1], arg[2], (int)arg[3], (void *)arg[4], arg[5]);
}

static long sendmsg_call(struct sys_call *call)
{
    return io_sendmsg((int)call->arg[0], (void *)call->arg[1], (int)call->arg[2]);
}

static long close_call(struct sys_call *call)
{
    thread_self->name_fd = -1;
    return io_close((int)call->arg[0]);
}

/* The newer futex calls would wait in the kernel, where our wakes do not go, and the kernel has one
 * rseq area for each of its own threads. Their users are ready for a kernel without them. */
static long absent_call(struct sys_call *call)
{
    (void)call;
    return -ENOSYS;
}

static long arch_prctl_call(struct sys_call *call)
{
    if ((int)call->arg[0] == ARCH_SET_FS)
        log_fatal("cannot follow a thread that replaces its TLS with arch_prctl");
    return sys_make(call);
}

static long stack_call(struct sys_call *call)
{
    return thread_stack_call(&thread_self->stack, call);
}

static long madvise_call(struct sys_call *call)
{
    return thread_advise(call, (char *)call_registers(call)[REG_RSP]);
}

static long exit_call(struct sys_call *call)
{
    thread_exit((int)call->arg[0]);
}

/* The call makes an object that belongs to the kernel thread. */
static long pinning_call(struct sys_call *call)
{
    thread_pin();
    return io_call(call);
}

static long clone_call(struct sys_call *call)
{
    return process_clone(call, call_registers(call));
}

static long exec_call(struct sys_call *call)
{
    return process_exec(call);
}

static long exit_group_call(struct sys_call *call)
{
    process_wind_up();
    return sys_make(call);
}

static long rights_call(struct sys_call *call)
{
    return security_call(call, call_registers(call));
}

static long prctl_call(struct sys_call *call)
{
    switch ((int)call->arg[0]) {
    case PR_SET_NAME:
        return name_set_call(call);
    case PR_GET_NAME:
        return name_get_call(call);
    case PR_GET_TID_ADDRESS:
        return tid_address_call(call);
    case PR_SET_PDEATHSIG:
    case PR_GET_PDEATHSIG:
        return carrier_call(carrier_first, call);
    case PR_SET_SYSCALL_USER_DISPATCH:
        /* It is in use. A probe with a bad address changes nothing. */
        return call->arg[1] == PR_SYS_DISPATCH_ON && call->arg[4] < 0 ? sys_make(call) : -EBUSY;
    default:
        return rights_call(call);
    }
}

call_handler *const call_handlers[CALL_LIMIT] = {
    [SYS_read] = read_call,
    [SYS_write] = write_call,
    [SYS_recvfrom] = recvfrom_call,
    [SYS_sendto] = sendto_call,
    [SYS_sendmsg] = sendmsg_call,
    [SYS_close] = close_call,
    [SYS_fcntl] = fcntl_call,
    [SYS_ioctl] = ioctl_call,

    /* Threads */
    [SYS_futex] = futex_call,
    [SYS_futex_waitv] = absent_call,
    [SYS_futex_wake] = absent_call,
    [SYS_futex_wait] = absent_call,
    [SYS_futex_requeue] = absent_call,
    [SYS_rseq] = absent_call,
    [SYS_gettid] = gettid_call,
    [SYS_set_tid_address] = set_tid_address_call,
    [SYS_set_robust_list] = set_robust_list_call,
    [SYS_get_robust_list] = get_robust_list_call,
    [SYS_arch_prctl] = arch_prctl_call,
    [SYS_prctl] = prctl_call,
    [SYS_mmap] = stack_call,
    [SYS_mprotect] = stack_call,
    [SYS_munmap] = stack_call,
    [SYS_madvise] = madvise_call,
    [SYS_exit] = exit_call,
    [SYS_ptrace] = pinning_call,
    [SYS_io_uring_setup] = pinning_call,
    [SYS_clock_gettime] = clock_call,
    [SYS_clock_getres] = clock_call,
    [SYS_clock_nanosleep] = clock_nanosleep_call,
    [SYS_getrusage] = getrusage_call,

    /* Priority and affinity */
    [SYS_sched_setaffinity] = sched_setaffinity_call,
    [SYS_sched_getaffinity] = sched_getaffinity_call,
    [SYS_sched_setparam] = sched_setparam_call,
    [SYS_sched_getparam] = sched_getparam_call,
    [SYS_sched_setscheduler] = sched_setscheduler_call,
    [SYS_sched_getscheduler] = sched_getscheduler_call,
    [SYS_sched_setattr] = sched_setattr_call,
    [SYS_sched_getattr] = sched_getattr_call,
    [SYS_setpriority] = setpriority_call,
    [SYS_getpriority] = getpriority_call,
    [SYS_ioprio_set] = ioprio_set_call,
    [SYS_ioprio_get] = ioprio_get_call,

    /* Calls that may name a thread by its id or its folder in /proc */
    [SYS_sched_rr_get_interval] = id_first_call,
    [SYS_prlimit64] = id_first_call,
    [SYS_getpgid] = id_first_call,
    [SYS_getsid] = id_first_call,
    [SYS_process_vm_readv] = id_first_call,
    [SYS_process_vm_writev] = id_first_call,
    [SYS_move_pages] = id_first_call,
    [SYS_migrate_pages] = id_first_call,
    [SYS_kcmp] = kcmp_call,
    [SYS_perf_event_open] = id_second_call,
    [SYS_capget] = capget_call,
    [SYS_open] = proc_path_call,
    [SYS_openat] = proc_path_call,
    [SYS_openat2] = proc_path_call,
    [SYS_newfstatat] = proc_path_call,
    [SYS_statx] = proc_path_call,

    /* Processes */
    [SYS_clone] = clone_call,
    [SYS_clone3] = clone_call,
    [SYS_fork] = clone_call,
    [SYS_vfork] = clone_call,
    [SYS_execve] = exec_call,
    [SYS_execveat] = exec_call,
    [SYS_exit_group] = exit_group_call,

    /* Signals */
    [SYS_rt_sigaction] = sigaction_call,
    [SYS_rt_sigprocmask] = sigprocmask_call,
    [SYS_rt_sigpending] = sigpending_call,
    [SYS_rt_sigtimedwait] = sigtimedwait_call,
    [SYS_sigaltstack] = sigaltstack_call,
    [SYS_signalfd] = signalfd_call,
    [SYS_signalfd4] = signalfd_call,
    [SYS_kill] = kill_call,
    [SYS_rt_sigqueueinfo] = sigqueueinfo_call,
    [SYS_tkill] = tkill_call,
    [SYS_tgkill] = tgkill_call,
    [SYS_rt_tgsigqueueinfo] = tgsigqueueinfo_call,
    [SYS_timer_create] = timer_create_call,
    [SYS_timer_delete] = timer_delete_call,
    [SYS_timer_settime] = timer_settime_call,
    [SYS_timer_gettime] = timer_gettime_call,
    [SYS_timer_getoverrun] = timer_getoverrun_call,

    /* Waits */
    [SYS_nanosleep] = nanosleep_call,
    [SYS_poll] = poll_call,
    [SYS_select] = select_call,
    [SYS_pause] = pause_call,
    [SYS_rt_sigsuspend] = sigsuspend_call,
    [SYS_ppoll] = ppoll_call,
    [SYS_epoll_pwait] = epoll_pwait_call,
    [SYS_epoll_pwait2] = epoll_pwait2_call,
    [SYS_pselect6] = pselect_call,
    [SYS_io_pgetevents] = io_pgetevents_call,
    [SYS_io_uring_enter] = io_uring_enter_call,

    /* Rights that the kernel keeps for each of its threads */
    [SYS_setuid] = rights_call,
    [SYS_setgid] = rights_call,
    [SYS_setreuid] = rights_call,
    [SYS_setregid] = rights_call,
    [SYS_setresuid] = rights_call,
    [SYS_setresgid] = rights_call,
    [SYS_setgroups] = rights_call,
    [SYS_setfsuid] = rights_call,
    [SYS_setfsgid] = rights_call,
    [SYS_capset] = rights_call,
    [SYS_unshare] = rights_call,
    [SYS_setns] = rights_call,
    [SYS_seccomp] = rights_call,
    [SYS_landlock_restrict_self] = rights_call,
    [SYS_keyctl] = rights_call,
    [SYS_add_key] = rights_call,
    [SYS_request_key] = rights_call,
    [SYS_iopl] = rights_call,
    [SYS_ioperm] = rights_call,
    [SYS_personality] = rights_call,
    [SYS_close_range] = rights_call,
    [SYS_lsm_set_self_attr] = rights_call,
};
