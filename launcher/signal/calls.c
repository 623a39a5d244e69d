#include "launcher/signal/calls.h"

#include "base/linux.h"
#include "core/wait.h"
#include "io/io.h"
#include "launcher/signal/pending.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/probe.h"
#include "launcher/thread/waits.h"

enum { SMALLEST_STACK = 2048 };

/* == Dispositions, masks and stacks == */

long sigaction_call(struct sys_call *call)
{
    int number = (int)call->arg[0];
    const struct action *action = (const struct action *)call->arg[1];
    struct action *old = (struct action *)call->arg[2];
    if (call->arg[3] != sizeof(signal_set) || number < 1 || number > LAST_SIGNAL ||
        (action && SIGNAL_BIT(number) & UNBLOCKABLE))
        return -EINVAL;
    if (!probe_optional(action, old, sizeof *old))
        return -EFAULT;
    struct action wanted = action ? *action : (struct action){0};
    if (action && actions_handled() & SIGNAL_BIT(number) &&
        (!action_has_handler(&wanted) || wanted.flags & SA_RESETHAND))
        signals_keep_in_kernel(SIGNAL_BIT(number));
    spin_take(&threads.lock);
    struct action former = action_peek(number);
    if (action) {
        action_set(number, wanted);
        if (action_ignores(number))
            signals_discard(number);
    }
    signals_unlock();
    if (old)
        *old = former;
    return 0;
}

long sigprocmask_call(struct sys_call *call)
{
    int how = (int)call->arg[0];
    const signal_set *mask = (const signal_set *)call->arg[1];
    signal_set *old = (signal_set *)call->arg[2], former = thread_self->mask;
    if (call->arg[3] != sizeof(signal_set))
        return -EINVAL;
    /* Unwinders test an address by this call, with an invalid `how`. */
    if (!probe_optional(mask, old, sizeof *old))
        return -EFAULT;
    if (mask && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
        return -EINVAL;
    if (mask)
        mask_set(how == SIG_BLOCK ? former | *mask : how == SIG_UNBLOCK ? former & ~*mask : *mask);
    if (old)
        *old = former;
    return 0;
}

long sigaltstack_call(struct sys_call *call)
{
    const stack_t *stack = (const stack_t *)call->arg[0];
    stack_t *old = (stack_t *)call->arg[1];
    struct thread *self = thread_self;
    stack_t former = self->alternate_stack;
    bool on_it = signal_is_on_alternate_stack((char *)call_registers(call)[REG_RSP]);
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
    if (fd >= 0) {
        signals_keep_in_kernel(*(const signal_set *)call->arg[1]);
        signals_note_signalfd(*(const signal_set *)call->arg[1]);
    }
    return fd;
}

/* == Calls that wait under a mask == */

typedef long waiting_call(const struct sys_call *call);

static long wait_for_signal(const struct sys_call *call)
{
    (void)call;
    host_move_to_loop();
    return -wait_until(thread_self->co->env, "signal", NEVER);
}

/* ppoll and pselect report a signal that their mask lets in, even with a timeout of zero. */
static long or_signal(long ready)
{
    return !ready && thread_self->mask_is_saved && thread_has_signal(thread_self) ? -EINTR : ready;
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
    /* A signal that this mask lets in cannot come before the call. */
    if (result == -ENTRY_RESTART_ALWAYS && thread_has_signal(self))
        result = -EINTR;
    if (result != -EINTR)
        mask_restore();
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

long masked_io_uring_enter(struct sys_call *call)
{
    const struct uring_wait_arg *extra = (const void *)call->arg[4];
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

/* libc has every thread change its ids by sending it a signal, and makes its own call last. */
static struct {
    spin_t lock;
    const struct thread *asker;
    bool made;
} broadcast;

static void ids_broadcast_note(void)
{
    spin_take(&broadcast.lock);
    if (broadcast.asker != thread_self)
        broadcast.made = false;
    broadcast.asker = thread_self;
    spin_drop(&broadcast.lock);
}

bool ids_broadcast_step(void)
{
    spin_take(&broadcast.lock);
    bool first = !broadcast.asker || !broadcast.made;
    broadcast.made = true;
    if (broadcast.asker == thread_self)
        broadcast.asker = NULL;
    spin_drop(&broadcast.lock);
    return first;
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
        ids_broadcast_note();
    /* As in the kernel, kill never fails for want of room. */
    if (number >= __SIGRTMIN && info.si_code != SI_USER && pending_is_at_limit())
        return -EAGAIN;
    return signal_send(id, &info);
}

static long send_to_thread(struct sys_call *call, int process, int id, int number,
                           const siginfo_t *given)
{
    if (process != threads.process_id || id <= 0)
        return sys_make(call);
    /* libc may have the id of a bound thread's kernel thread. */
    int ours = thread_id_is_ours(id) ? id : thread_bound_to(id);
    return ours ? send_signal(ours, number, SI_TKILL, given) : sys_make(call);
}

static long send_to_process(struct sys_call *call, const siginfo_t *given)
{
    int number = (int)call->arg[1];
    int target = (int)call->arg[0];
    if (number > 0 && number <= LAST_SIGNAL && target == threads.process_id &&
        signal_is_heard(number))
        return send_signal(0, number, SI_USER, given);
    /* Only the caller's own id lets it choose any si_code. */
    if (given && target == threads.process_id)
        call->arg[0] = carrier_self->id;
    long result = id_first_call(call);
    /* A signal to the caller's own group arrives before kill returns. */
    if (!result && number && (target <= 0 || thread_id_is_ours(target)))
        signals_catch_up();
    return result;
}

/* A child's SIGCHLD is sent before it can be waited for, and programs count on that. */
long wait_child_call(struct sys_call *call)
{
    long result = io_call(call);
    struct action action = action_peek(SIGCHLD);
    if (result >= 0 && (result || call->number == SYS_waitid) && action_has_handler(&action))
        signals_catch_up();
    return result;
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
