#include "launcher/signal/calls.h"

#include "base/linux.h"
#include "core/wait.h"
#include "io/io.h"
#include "launcher/process/security.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/probe.h"
#include "launcher/thread/waits.h"

#include <sys/ioctl.h>

enum { SMALLEST_STACK = 2048 };

/* == Dispositions, masks and stacks == */

long sigaction_call(struct sys_call *call)
{
    const long *arg = call->arg;
    return arg[3] == sizeof(signal_set) ? action_call((int)arg[0], (void *)arg[1], (void *)arg[2])
                                        : -EINVAL;
}

long sigprocmask_call(struct sys_call *call)
{
    const long *arg = call->arg;
    return arg[3] == sizeof(signal_set) ? mask_call((int)arg[0], (void *)arg[1], (void *)arg[2])
                                        : -EINVAL;
}

long sigtimedwait_call(struct sys_call *call)
{
    const long *arg = call->arg;
    return arg[3] == sizeof(signal_set)
               ? signal_wait((void *)arg[0], (void *)arg[1], (void *)arg[2])
               : -EINVAL;
}

long sigaltstack_call(struct sys_call *call)
{
    const stack_t *stack = (const stack_t *)call->arg[0];
    stack_t *old = (stack_t *)call->arg[1];
    struct thread *self = thread_self;
    stack_t former = self->alternate_stack;
    bool on_it = entry_on_alternate_stack(self, (char *)call_registers(call)[REG_RSP]);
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

long sigpending_call(struct sys_call *call)
{
    signal_set *pending = (signal_set *)call->arg[0];
    if (!probe_write(pending, sizeof *pending))
        return -EFAULT;
    *pending = signals_pending();
    return 0;
}

long signalfd_call(struct sys_call *call)
{
    long fd = io_call(call);
    if (fd >= 0)
        signals_note_signalfd(*(const signal_set *)call->arg[1]);
    return fd;
}

static bool changes_terminal(unsigned request)
{
    /* These are TCSETS2, TCSETSW2 and TCSETSF2, whose struct clashes with libc's headers. */
    enum { SETS2 = 0x402c542b, SETSW2, SETSF2 };
    return request == TIOCSPGRP || (request >= TCSETS && request <= TCSETSF) ||
           (request >= SETS2 && request <= SETSF2);
}

/* A thread blocks SIGTTOU to change its terminal from the background. The kernel must see that. */
long ioctl_call(struct sys_call *call)
{
    signal_set stop = thread_self->mask & SIGNAL_BIT(SIGTTOU);
    if (!stop || !changes_terminal(call->arg[1]))
        return io_call(call);
    sys(rt_sigprocmask, SIG_BLOCK, &stop, NULL, sizeof stop);
    long result = sys_make(call);
    carrier_self->mask_stale = true;
    signals_collect();
    return result;
}

/* == Calls that wait under a mask == */

typedef long waiting_call(const struct sys_call *call);

static long wait_for_signal(const struct sys_call *call)
{
    (void)call;
    return -wait_until(thread_self->co->env, "signal", NEVER);
}

/* ppoll and pselect report a signal that their mask lets in, even with a timeout of zero. */
static long or_signal(long ready)
{
    const struct thread *self = thread_self;
    return !ready && self->mask_is_saved && load_ordered(&self->co->alerts) & ALERT_SIGNAL ? -EINTR
                                                                                           : ready;
}

static long poll_or_signal(const struct sys_call *call)
{
    return or_signal(checked_ppoll(call));
}

static long select_or_signal(const struct sys_call *call)
{
    return or_signal(checked_select(call));
}

/* `call` no longer names the mask, which may be NULL. */
static long with_mask(waiting_call *wait, const struct sys_call *call, const signal_set *mask,
                      size_t size)
{
    struct thread *self = thread_self;
    if (!mask)
        return wait(call);
    if (size != sizeof *mask)
        return -EINVAL;
    if (!probe_read(mask, sizeof *mask))
        return -EFAULT;
    self->saved_mask = self->mask;
    self->mask_is_saved = true;
    mask_set(*mask);
    long result = wait(call);
    if (result != -EINTR) {
        self->mask_is_saved = false;
        mask_set(self->saved_mask);
    }
    return result;
}

static long with_mask_at(waiting_call *wait, struct sys_call *call, int index)
{
    const signal_set *mask = (const signal_set *)call->arg[index];
    call->arg[index] = 0;
    return with_mask(wait, call, mask, call->arg[index + 1]);
}

/* The last argument points to the mask and its size. */
static long with_mask_pair(waiting_call *wait, struct sys_call *call)
{
    const long *pair = (const long *)call->arg[5];
    if (!probe_optional(pair, NULL, 2 * sizeof *pair))
        return -EFAULT;
    call->arg[5] = 0;
    return with_mask(wait, call, pair ? (const signal_set *)pair[0] : NULL, pair ? pair[1] : 0);
}

long pause_call(struct sys_call *call)
{
    return wait_for_signal(call);
}

long sigsuspend_call(struct sys_call *call)
{
    return call->arg[0] ? with_mask_at(wait_for_signal, call, 0) : sys_make(call);
}

long ppoll_call(struct sys_call *call)
{
    return with_mask_at(poll_or_signal, call, 3);
}

long epoll_pwait_call(struct sys_call *call)
{
    return with_mask_at(io_call, call, 4);
}

long epoll_pwait2_call(struct sys_call *call)
{
    return with_mask_at(checked_epoll_pwait2, call, 4);
}

long pselect_call(struct sys_call *call)
{
    return with_mask_pair(select_or_signal, call);
}

long io_pgetevents_call(struct sys_call *call)
{
    return with_mask_pair(io_call, call);
}

long io_uring_enter_call(struct sys_call *call)
{
    const struct uring_wait_arg *extra = (const void *)call->arg[4];
    thread_pin();
    if (!(call->arg[3] & URING_EXT_ARG))
        return with_mask_at(io_call, call, 4);
    if (call->arg[3] & URING_EXT_ARG_REG || !(call->arg[3] & URING_GETEVENTS))
        return io_call(call);
    if (!probe_read(extra, sizeof *extra) ||
        !probe_optional((void *)extra->ts, NULL, sizeof(struct timespec)))
        return sys_make(call);
    return with_mask(io_call, call, (const signal_set *)extra->sigmask, extra->sigmask_sz);
}

/* == Sending == */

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
    /* As in the kernel, kill never fails for want of room. */
    if (number >= __SIGRTMIN && info.si_code != SI_USER && signal_queue_is_full())
        return -EAGAIN;
    return signal_send(id, &info);
}

static bool is_our_thread(int id)
{
    return id == threads.process_id || id > THREAD_ID_FIRST;
}

static long send_to_thread(struct sys_call *call, int process, int id, int number,
                           const siginfo_t *given)
{
    return process == threads.process_id && is_our_thread(id)
               ? send_signal(id, number, SI_TKILL, given)
               : sys_make(call);
}

static long send_to_process(struct sys_call *call, const siginfo_t *given)
{
    int number = (int)call->arg[1];
    /* The kernel would give it to the first carrier, too late for "before kill returns". */
    if ((int)call->arg[0] == threads.process_id && carrier_self != carrier_first && number > 0 &&
        number <= LAST_SIGNAL && signal_is_heard(number))
        return send_signal(0, number, SI_USER, given);
    return id_first_call(call);
}

long kill_call(struct sys_call *call)
{
    return send_to_process(call, NULL);
}

long sigqueueinfo_call(struct sys_call *call)
{
    return send_to_process(call, (siginfo_t *)call->arg[2]);
}

long tkill_call(struct sys_call *call)
{
    return send_to_thread(call, threads.process_id, (int)call->arg[0], (int)call->arg[1], NULL);
}

long tgkill_call(struct sys_call *call)
{
    const long *arg = call->arg;
    return send_to_thread(call, (int)arg[0], (int)arg[1], (int)arg[2], NULL);
}

long tgsigqueueinfo_call(struct sys_call *call)
{
    const long *arg = call->arg;
    return send_to_thread(call, (int)arg[0], (int)arg[1], (int)arg[2], (siginfo_t *)arg[3]);
}
