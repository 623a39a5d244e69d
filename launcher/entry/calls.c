#include "launcher/entry/calls.h"

#include "base/linux.h"
#include "fd/describe.h"
#include "launcher/entry/start.h"
#include "launcher/loop/contention.h"
#include "launcher/loop/drive.h"
#include "launcher/process/lifecycle.h"
#include "launcher/process/owner.h"
#include "launcher/process/priority.h"
#include "launcher/process/proc.h"
#include "launcher/process/process.h"
#include "launcher/process/rights.h"
#include "launcher/signal/calls.h"
#include "launcher/thread/futex.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/waits.h"
#include "launcher/thread/wind_up.h"

#include <fcntl.h>

enum { SMALL_FILE = 64 << 10 };

bool call_is_direct(const greg_t *registers, struct sys_call *direct)
{
    if (!io_is_plain_transfer(registers[ENTRY_NUMBER]) || unlikely(!thread_self))
        return false;
    runtime_enter();
    *direct = call_in(registers[ENTRY_NUMBER], registers);
    if (!io_call_directly(direct))
        return false;
    runtime_leave();
    return true;
}

/* Returns whether a thread that has a carrier to itself should just make its call on this
 * descriptor. One that is solo waits on a loop only for sockets, pipes and the like, which it is
 * apt to wait long for. */
static NOINLINE bool is_best_made_alone(int fd)
{
    const struct fd_entry *entry = fd_find(fd);
    enum kind kind = kind_of(entry);
    return !io_parks() || (!thread_is_limited() &&
                           (kind >= KIND_FILE || (!kind && fd == thread_self->last_opened)));
}

INLINE bool is_made_alone(const struct sys_call *call)
{
    return unlikely(!carrier_self->loop) && is_best_made_alone((int)call->arg[0]);
}

static long open_call(struct sys_call *call)
{
    long fd = proc_path_call(call);
    thread_self->last_opened = (int)fd;
    long flags = call->arg[call->number == SYS_open ? 1 : 2];
    thread_self->plain_reads = flags & (O_ACCMODE | O_DIRECT) ? 0 : 2;
    return fd;
}

/* This serves the rarer spellings of reading and writing. */
static long transfer_call(struct sys_call *call)
{
    return is_made_alone(call) ? host_make(call) : io_call(call);
}

/* Most files that are opened for reading are small and cached, and learning what one is would cost
 * more than reading it. If such a read blocks, the monitor has the loop taken over. */
INLINE bool is_first_read(int fd, size_t size)
{
    struct thread *self = thread_self;
    if (likely(fd != self->last_opened) || !self->plain_reads || size > SMALL_FILE ||
        thread_is_limited())
        return false;
    self->plain_reads--;
    return !kind_of(fd_find(fd));
}

/* After a real system call every return is mispredicted, so the busiest calls pass over io_call,
 * and their handlers leave no frame. */
static long read_call(struct sys_call *call)
{
    if (is_made_alone(call) || is_first_read((int)call->arg[0], call->arg[2]))
        return host_make(call);
    return io_read((int)call->arg[0], (void *)call->arg[1], call->arg[2]);
}

static long write_call(struct sys_call *call)
{
    int fd = (int)call->arg[0];
    if (unlikely(fd == thread_self->name_fd) && fd >= 0)
        return name_write_call(call);
    if (is_made_alone(call))
        return host_make(call);
    return io_write(fd, (void *)call->arg[1], call->arg[2]);
}

static long recvfrom_call(struct sys_call *call)
{
    const long *arg = call->arg;
    if (unlikely(!io_parks()))
        return io_call(call);
    return io_recvfrom((int)arg[0], (void *)arg[1], arg[2], (int)arg[3], (void *)arg[4],
                       (void *)arg[5]);
}

static long sendto_call(struct sys_call *call)
{
    const long *arg = call->arg;
    if (unlikely(!io_parks()))
        return io_call(call);
    return io_sendto((int)arg[0], (void *)arg[1], arg[2], (int)arg[3], (void *)arg[4], arg[5]);
}

static long sendmsg_call(struct sys_call *call)
{
    if (unlikely(!io_parks()))
        return io_call(call);
    return io_sendmsg((int)call->arg[0], (void *)call->arg[1], (int)call->arg[2]);
}

static long close_call(struct sys_call *call)
{
    thread_self->name_fd = thread_self->last_opened = -1;
    return io_close((int)call->arg[0]);
}

/* The newer futex calls would wait in the kernel, where our wakes do not go, and the kernel has one
 * rseq area for each of its own threads. Their users are ready for a kernel without them. */
static long absent_call(struct sys_call *call)
{
    (void)call;
    return -ENOSYS;
}

static long stack_call(struct sys_call *call)
{
    return thread_stack_call(&thread_self->stack, call);
}

static long clone_call(struct sys_call *call)
{
    return process_clone(call, call_registers(call), start_over);
}

static long exit_group_call(struct sys_call *call)
{
    process_wind_up();
    return sys_make(call);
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
    default:
        return rights_prctl_call(call);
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
    [SYS_readv] = transfer_call,
    [SYS_writev] = transfer_call,
    [SYS_pread64] = transfer_call,
    [SYS_pwrite64] = transfer_call,
    [SYS_preadv] = transfer_call,
    [SYS_pwritev] = transfer_call,

    /* Threads */
    [SYS_futex] = futex_call,
    [SYS_futex_waitv] = absent_call,
    [SYS_futex_wake] = absent_call,
    [SYS_futex_wait] = absent_call,
    [SYS_futex_requeue] = absent_call,
    [SYS_rseq] = absent_call,
    [SYS_sched_yield] = sched_yield_call,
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
    [SYS_ptrace] = owning_call,
    [SYS_io_uring_setup] = owning_call,
    [SYS_clock_gettime] = clock_call,
    [SYS_clock_getres] = clock_call,
    [SYS_clock_nanosleep] = clock_nanosleep_call,
    [SYS_getrusage] = getrusage_call,

    /* Priority and affinity */
    [SYS_sched_setaffinity] = sched_setaffinity_call,
    [SYS_sched_getaffinity] = sched_get_call,
    [SYS_sched_setparam] = sched_setparam_call,
    [SYS_sched_getparam] = sched_get_call,
    [SYS_sched_setscheduler] = sched_setscheduler_call,
    [SYS_sched_getscheduler] = sched_get_call,
    [SYS_sched_setattr] = sched_setattr_call,
    [SYS_sched_getattr] = sched_get_call,
    [SYS_setpriority] = setpriority_call,
    [SYS_getpriority] = getpriority_call,
    [SYS_ioprio_set] = ioprio_set_call,
    [SYS_ioprio_get] = ioprio_get_call,

    /* Calls that may name a thread by its id or its folder in /proc */
    [SYS_sched_rr_get_interval] = sched_get_call,
    [SYS_prlimit64] = id_first_call,
    [SYS_getpgid] = id_first_call,
    [SYS_getsid] = id_first_call,
    [SYS_process_vm_readv] = id_first_call,
    [SYS_process_vm_writev] = id_first_call,
    [SYS_move_pages] = id_first_call,
    [SYS_migrate_pages] = id_first_call,
    [SYS_kcmp] = kcmp_call,
    [SYS_perf_event_open] = perf_event_open_call,
    [SYS_capget] = capget_call,
    [SYS_open] = open_call,
    [SYS_openat] = open_call,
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
    [SYS_wait4] = wait_child_call,
    [SYS_waitid] = wait_child_call,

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
    [SYS_setuid] = ids_call,
    [SYS_setgid] = ids_call,
    [SYS_setreuid] = ids_call,
    [SYS_setregid] = ids_call,
    [SYS_setresuid] = ids_call,
    [SYS_setresgid] = ids_call,
    [SYS_setgroups] = ids_call,
    [SYS_setfsuid] = setfsid_call,
    [SYS_setfsgid] = setfsid_call,
    [SYS_capset] = capset_call,
    [SYS_unshare] = unshare_call,
    [SYS_setns] = rights_call,
    [SYS_seccomp] = seccomp_call,
    [SYS_landlock_restrict_self] = rights_call,
    [SYS_keyctl] = keyctl_call,
    [SYS_add_key] = add_key_call,
    [SYS_request_key] = request_key_call,
    [SYS_set_mempolicy] = rights_call,
    [SYS_iopl] = rights_call,
    [SYS_ioperm] = rights_call,
    [SYS_personality] = personality_call,
    [SYS_close_range] = close_range_call,
    [SYS_lsm_set_self_attr] = rights_call,
};
