#include "launcher/entry/calls.h"

#include "base/linux.h"
#include "base/log.h"
#include "core/wait.h"
#include "io/io.h"
#include "launcher/entry/entry.h"
#include "launcher/process/process.h"
#include "launcher/process/security.h"
#include "launcher/signal/signal.h"
#include "launcher/signal/timer.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/futex.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/probe.h"
#include "launcher/thread/proc.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

enum { SMALLEST_STACK = 2048 };

/* Makes a call that waits with a signal mask of its own. `call` no longer names the mask. */
static long with_mask(const struct sys_call *call, const signal_set *mask, size_t size)
{
    struct thread *self = thread_self;
    if (mask && size != sizeof *mask)
        return -EINVAL;
    if ((mask || call->number == SYS_rt_sigsuspend) && !probe_read(mask, sizeof *mask))
        return -EFAULT;
    if (mask) {
        self->saved_mask = self->mask;
        self->mask_is_saved = true;
        mask_set(*mask);
    }
    bool suspends = call->number == SYS_rt_sigsuspend || call->number == SYS_pause;
    long result = suspends ? -wait_until(self->co->env, "signal", NEVER) : io_call(call);
    bool polls = call->number == SYS_ppoll || call->number == SYS_pselect6;
    if (!result && polls && mask && load_ordered(&self->co->alerts) & ALERT_SIGNAL)
        return -EINTR;
    if (mask && result != -EINTR) {
        self->mask_is_saved = false;
        mask_set(self->saved_mask);
    }
    return result;
}

static long with_mask_at(struct sys_call *call, int index)
{
    const signal_set *mask = (const signal_set *)call->arg[index];
    call->arg[index] = 0;
    return with_mask(call, mask, call->arg[index + 1]);
}

/* The last argument points to the mask and its size. */
static long with_mask_pair(struct sys_call *call)
{
    const long *pair = (const long *)call->arg[5];
    if (!probe_optional(pair, NULL, 2 * sizeof *pair))
        return -EFAULT;
    call->arg[5] = 0;
    return with_mask(call, pair ? (const signal_set *)pair[0] : NULL, pair ? pair[1] : 0);
}

static long uring_enter(struct sys_call *call)
{
    const struct uring_wait_arg *extra = (const void *)call->arg[4];
    thread_pin();
    if (!(call->arg[3] & URING_EXT_ARG))
        return with_mask_at(call, 4);
    return with_mask(call, extra ? (const signal_set *)extra->sigmask : NULL,
                     extra ? extra->sigmask_sz : 0);
}

static long alternate_stack_call(const stack_t *stack, stack_t *old, const char *sp)
{
    struct thread *self = thread_self;
    stack_t former = self->alternate_stack;
    bool on_it = entry_on_alternate_stack(self, sp);
    if (!probe_optional(stack, old, sizeof *old))
        return -EFAULT;
    if (stack) {
        int mode = stack->ss_flags & ~STACK_AUTODISARM;
        if (on_it)
            return -EPERM;
        if (mode && mode != SS_DISABLE && mode != SS_ONSTACK)
            return -EINVAL;
        if (mode != SS_DISABLE && stack->ss_size < SMALLEST_STACK)
            return -ENOMEM;
        self->alternate_stack = mode == SS_DISABLE ? (stack_t){.ss_flags = SS_DISABLE} : *stack;
        self->alternate_stack.ss_flags &= ~SS_ONSTACK;
    }
    former.ss_flags |= on_it ? SS_ONSTACK : 0;
    if (old)
        *old = former;
    return 0;
}

static long pending_call(signal_set *pending)
{
    if (!probe_write(pending, sizeof *pending))
        return -EFAULT;
    *pending = signals_pending();
    return 0;
}

static long signalfd_call(const struct sys_call *call)
{
    long fd = io_call(call);
    if (fd >= 0)
        fetch_or(&signalfd_signals, *(const signal_set *)call->arg[1]);
    return fd;
}

/* A thread blocks SIGTTOU to change its terminal from the background. The kernel must see that. */
static long ioctl_call(const struct sys_call *call)
{
    unsigned request = call->arg[1];
    signal_set stop = thread_self->mask & SIGNAL_BIT(SIGTTOU);
    if (!stop ||
        (request != TIOCSPGRP && request != TCSETS && request != TCSETSW && request != TCSETSF))
        return io_call(call);
    sys(rt_sigprocmask, SIG_BLOCK, &stop, NULL, sizeof stop);
    long result = sys_make(call);
    carrier_self->mask_stale = true;
    signals_collect();
    return result;
}

/* Sends to a thread, or with `id` 0 to the process. */
static long send_signal(int id, int number, int code, const siginfo_t *given)
{
    if (number < 0 || number > LAST_SIGNAL)
        return -EINVAL;
    if (!probe_optional(given, NULL, sizeof *given))
        return -EFAULT;
    siginfo_t info = given ? *given : (siginfo_t){.si_code = code};
    info.si_signo = number;
    if (!given) {
        info.si_pid = threads.process_id;
        info.si_uid = sys(getuid, 0);
    }
    if (number == SIGNAL_POKE)
        security_note_broadcast();
    return signal_send(id, &info);
}

static bool is_our_thread(int id)
{
    return id == threads.process_id || id > THREAD_ID_FIRST;
}

static long kill_call(struct sys_call *call)
{
    const long *arg = call->arg;
    int first = (int)arg[0], second = (int)arg[1];
    switch (call->number) {
    case SYS_tkill:
        return is_our_thread(first) ? send_signal(first, second, SI_TKILL, NULL) : sys_make(call);
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo:
        if (first != threads.process_id || !is_our_thread(second))
            return sys_make(call);
        return send_signal(second, (int)arg[2], SI_TKILL,
                           call->number == SYS_tgkill ? NULL : (siginfo_t *)arg[3]);
    default:
        /* The kernel would give it to the first carrier, too late for "before kill returns". */
        if (first == threads.process_id && carrier_self != carrier_first && second > 0 &&
            second <= LAST_SIGNAL && signal_is_heard(second))
            return send_signal(0, second, SI_USER,
                               call->number == SYS_kill ? NULL : (siginfo_t *)arg[2]);
        return identity_call(call);
    }
}

static long prctl_call(struct sys_call *call, const greg_t *registers)
{
    switch ((int)call->arg[0]) {
    case PR_SET_NAME:
    case PR_GET_NAME:
        return identity_call(call);
    case PR_SET_PDEATHSIG:
    case PR_GET_PDEATHSIG:
        return carrier_call(carrier_first, call);
    case PR_SET_SYSCALL_USER_DISPATCH:
        /* It is in use. A probe with a bad address changes nothing. */
        return call->arg[1] == PR_SYS_DISPATCH_ON && call->arg[4] < 0 ? sys_make(call) : -EBUSY;
    default:
        return security_call(call, registers);
    }
}

static NOINLINE long call_emulate(long number, greg_t *registers)
{
    struct sys_call call = call_in(number, registers);
    const long *arg = call.arg;
    struct thread *self = thread_self;
    switch (call.number) {
    case SYS_futex:
        return futex_call(&call);
    case SYS_gettid:
        return self->id;
    case SYS_set_tid_address:
        self->clear_id = (uint32_t *)arg[0];
        return self->id;
    case SYS_set_robust_list:
        self->robust_list = (struct robust_list_head *)arg[0];
        return 0;
    /* The newer futex calls would wait in the kernel, where our wakes do not go. Their users are
     * ready for a kernel without them. */
    case SYS_futex_waitv:
    case SYS_futex_wake:
    case SYS_futex_wait:
    case SYS_futex_requeue:
    case SYS_rseq:
        return -ENOSYS;
    case SYS_arch_prctl:
        if ((int)arg[0] == ARCH_SET_FS)
            log_fatal("cannot follow a thread that replaces its TLS with arch_prctl");
        return sys_make(&call);
    case SYS_mmap:
    case SYS_mprotect:
        return thread_stack_call(&call);
    case SYS_madvise:
        return thread_advise(&call, (char *)registers[REG_RSP]);
    case SYS_exit:
        thread_exit((int)arg[0]);
    case SYS_exit_group:
        process_wind_up();
        return sys_make(&call);
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
        return process_clone(&call, registers);
    case SYS_execve:
    case SYS_execveat:
        return process_exec(&call);
    case SYS_ptrace:
    case SYS_io_uring_setup:
        thread_pin();
        return io_call(&call);

    case SYS_rt_sigaction:
        return arg[3] == sizeof(signal_set)
                   ? action_call((int)arg[0], (void *)arg[1], (void *)arg[2])
                   : -EINVAL;
    case SYS_rt_sigprocmask:
        return arg[3] == sizeof(signal_set) ? mask_call((int)arg[0], (void *)arg[1], (void *)arg[2])
                                            : -EINVAL;
    case SYS_rt_sigpending:
        return pending_call((void *)arg[0]);
    case SYS_rt_sigtimedwait:
        return arg[3] == sizeof(signal_set)
                   ? signal_wait((void *)arg[0], (void *)arg[1], (void *)arg[2])
                   : -EINVAL;
    case SYS_sigaltstack:
        return alternate_stack_call((void *)arg[0], (void *)arg[1], (char *)registers[REG_RSP]);
    case SYS_kill:
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
        return kill_call(&call);
    case SYS_signalfd:
    case SYS_signalfd4:
        return signalfd_call(&call);
    case SYS_pause:
        return with_mask(&call, NULL, 0);
    case SYS_rt_sigsuspend:
        return with_mask_at(&call, 0);
    case SYS_ppoll:
        return with_mask_at(&call, 3);
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return with_mask_at(&call, 4);
    case SYS_pselect6:
    case SYS_io_pgetevents:
        return with_mask_pair(&call);
    case SYS_io_uring_enter:
        return uring_enter(&call);
    case SYS_timer_create:
    case SYS_timer_delete:
        return timer_call(&call);

    case SYS_clock_gettime:
    case SYS_clock_getres:
    case SYS_clock_nanosleep:
    case SYS_getrusage:
    case SYS_get_robust_list:
    case SYS_sched_setaffinity:
    case SYS_sched_getaffinity:
    case SYS_sched_setparam:
    case SYS_sched_getparam:
    case SYS_sched_setscheduler:
    case SYS_sched_getscheduler:
    case SYS_sched_setattr:
    case SYS_sched_getattr:
    case SYS_sched_rr_get_interval:
    case SYS_setpriority:
    case SYS_getpriority:
    case SYS_ioprio_set:
    case SYS_ioprio_get:
    case SYS_prlimit64:
    case SYS_getpgid:
    case SYS_getsid:
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
    case SYS_move_pages:
    case SYS_migrate_pages:
    case SYS_kcmp:
    case SYS_capget:
    case SYS_perf_event_open:
        return identity_call(&call);
    case SYS_open:
    case SYS_openat:
    case SYS_openat2:
    case SYS_newfstatat:
    case SYS_statx:
        return proc_path_call(&call);
    case SYS_write:
        return identity_call(&call);
    case SYS_close:
        self->name_fd = -1;
        return io_close((int)arg[0]);
    case SYS_ioctl:
        return ioctl_call(&call);
    case SYS_fcntl:
        return (int)arg[1] == F_SETOWN_EX || (int)arg[1] == F_SETOWN ? identity_call(&call)
                                                                     : io_call(&call);

    case SYS_prctl:
        return prctl_call(&call, registers);
    case SYS_setuid:
    case SYS_setgid:
    case SYS_setreuid:
    case SYS_setregid:
    case SYS_setresuid:
    case SYS_setresgid:
    case SYS_setgroups:
    case SYS_setfsuid:
    case SYS_setfsgid:
    case SYS_capset:
    case SYS_unshare:
    case SYS_setns:
    case SYS_seccomp:
    case SYS_landlock_restrict_self:
    case SYS_keyctl:
    case SYS_add_key:
    case SYS_request_key:
    case SYS_iopl:
    case SYS_ioperm:
    case SYS_personality:
    case SYS_close_range:
    case SYS_lsm_set_self_attr:
        return security_call(&call, registers);
    default:
        return io_call(&call);
    }
}

bool call_is_direct(const greg_t *registers, struct sys_call *direct)
{
    *direct = call_in(registers[ENTRY_NUMBER], registers);
    return io_call_directly(direct);
}

/* After a real system call every return is mispredicted, so the busiest calls leave no frame here.
 */
long call_perform(long number, greg_t *registers)
{
    int fd = (int)registers[REG_RDI];
    void *data = (void *)registers[REG_RSI];
    long size = registers[REG_RDX];
    switch ((int)number) {
    case SYS_read:
        return io_read(fd, data, size);
    case SYS_write:
        if (unlikely(fd == thread_self->name_fd) && fd >= 0)
            break;
        return io_write(fd, data, size);
    case SYS_recvfrom:
        return io_recvfrom(fd, data, size, (int)registers[REG_R10], (void *)registers[REG_R8],
                           (void *)registers[REG_R9]);
    case SYS_sendto:
        return io_sendto(fd, data, size, (int)registers[REG_R10], (void *)registers[REG_R8],
                         registers[REG_R9]);
    case SYS_sendmsg:
        return io_sendmsg(fd, data, (int)size);
    default:
        break;
    }
    return call_emulate(number, registers);
}
