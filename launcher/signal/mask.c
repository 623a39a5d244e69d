/* Each thread's mask, and the monitor's, which follows from theirs. */
#include "base/clock.h"
#include "io/io.h"
#include "launcher/signal/pending.h"
#include "launcher/signal/route.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/probe.h"

#include <string.h>

enum { COUNT_BITS = 24 };

/* Only libc itself blocks its cancellation signal, and only for a few instructions. */
#define LIBC_ONLY SIGNAL_BIT(__SIGRTMIN)

/* This counts for each signal the threads that do not block it. Word n holds bit n of all 64
 * counts. threads.lock guards it. */
static signal_set open_counts[COUNT_BITS];

/* The monitor must block these as soon as every thread does, even while they have a handler.
 * threads.lock guards the set. */
static signal_set kept_in_kernel;

static void counts_add(signal_set signals)
{
    for (signal_set *word = open_counts; signals; word++)
        signals &= ~(*word ^= signals);
}

static void counts_subtract(signal_set signals)
{
    for (signal_set *word = open_counts; signals; word++)
        signals &= *word ^= signals;
}

/* Returns whether the monitor's mask must change. The caller holds threads.lock.
 *
 * Telling the monitor costs as much as twenty changes of a mask, and a thread that blocks a signal
 * often unblocks it again soon. So one that has a handler stays open until the monitor catches it.
 */
static bool mask_count(struct thread *thread, signal_set mask)
{
    counts_add(thread->counted_mask & ~mask);
    counts_subtract(mask & ~thread->counted_mask);
    thread->counted_mask = mask;
    signal_set open = 0, former = monitor_mask;
    for (int i = 0; i < COUNT_BITS; i++)
        open |= open_counts[i];
    signal_set may_stay_open =
        actions_handled() & ~kept_in_kernel & ~load_relaxed(&signalfd_signals) & ~former;
    blocked_by_all = ~open & ~ALWAYS_OPEN;
    store_relaxed(&monitor_mask, blocked_by_all & ~may_stay_open);
    return monitor_mask != former;
}

static long mask_refresh(void *unused)
{
    (void)unused;
    carrier_self->mask_stale = true;
    signals_collect();
    return 0;
}

static long do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

void signals_catch_up(void)
{
    carrier_ask_monitor(do_nothing, NULL);
}

/* Returns false only if each of `signals` that has been sent so far is in our queues or has been
 * taken. One that has left the kernel's queue has woken the monitor. */
static bool may_be_on_its_way(signal_set signals)
{
    signal_set pending = 0;
    sys(rt_sigpending, &pending, sizeof pending);
    return pending & signals || !monitor_is_in_sleep();
}

static void mask_change(struct thread *self, signal_set mask, signal_set awaited, bool counts)
{
    spin_take(&threads.lock);
    signal_set wanted = self->mask & (~mask | awaited) & blocked_by_all & ~monitor_mask;
    signal_set orphaned = route_update(self, mask & ~UNBLOCKABLE, awaited);
    bool bound = carrier_self->bound_to;
    bool changed = counts && mask_count(self, bound ? ~(signal_set)0 : self->mask);
    spin_drop(&threads.lock);
    if (bound && counts)
        mask_refresh(NULL);
    if (changed || (wanted && may_be_on_its_way(wanted)))
        carrier_ask_monitor(mask_refresh, NULL);
    route_again(orphaned);
}

void signals_keep_in_kernel(signal_set signals)
{
    struct thread *self = thread_self;
    spin_take(&threads.lock);
    kept_in_kernel |= signals;
    bool changed = mask_count(self, self->counted_mask);
    spin_drop(&threads.lock);
    if (changed)
        carrier_ask_monitor(mask_refresh, NULL);
}

void mask_set(signal_set mask)
{
    /* pthread_create blocks everything for a moment. The kernel need not follow: a signal that
     * nobody takes is queued here. */
    mask_change(thread_self, mask, 0, mask != ~(signal_set)0);
}

void mask_restore(void)
{
    struct thread *self = thread_self;
    self->mask_is_saved = false;
    mask_set(self->saved_mask);
}

void signals_bind(void)
{
    mask_change(thread_self, thread_self->mask, 0, true);
}

void signals_close(void)
{
    carrier_self->closed = true;
    mask_refresh(NULL);
}

bool signal_is_on_alternate_stack(const char *sp)
{
    const stack_t *stack = &thread_self->alternate_stack;
    return (size_t)(sp - 1 - (char *)stack->ss_sp) < stack->ss_size &&
           !(stack->ss_flags & STACK_AUTODISARM);
}

/* Moves what the kernel holds for this thread, and not for the process, to the thread's queue. The
 * kernel hands out a thread's own first, so a marker that is sent to it shows where they end. */
static void own_signals_adopt(struct thread *self, int number)
{
    signal_set bit = SIGNAL_BIT(number);
    siginfo_t info = {.si_signo = number, .si_code = number < __SIGRTMIN ? SI_USER : SI_QUEUE};
    info.si_pid = -1;
    if (sys(rt_tgsigqueueinfo, threads.process_id, carrier_self->id, number, &info))
        return;
    while (sys(rt_sigtimedwait, &bit, &info, &(struct timespec){0}, sizeof bit) > 0 &&
           info.si_pid != -1) {
        pending_add(&self->pending, &info);
        /* A signal that does not queue has swallowed the marker. */
        if (number < __SIGRTMIN)
            return;
    }
}

bool signals_adopt(struct thread *first, signal_set mask)
{
    route_reset();
    memset(open_counts, 0, sizeof open_counts);
    first->mask = mask;
    monitor_mask = ~(signal_set)0;
    mask_count(first, mask);
    signal_set pending = signals_pending();
    for (signal_set left = pending & ~signalfd_signals; left; left &= left - 1)
        own_signals_adopt(first, __builtin_ctzl(left) + 1);
    carrier_self->mask_stale = true;
    return pending & signalfd_signals;
}

void signals_inherit(struct thread *thread, const struct thread *parent)
{
    thread->mask = parent->mask;
    /* libc starts a thread with everything blocked, and such a thread counts for nothing yet. */
    if (!(parent->mask & LIBC_ONLY) && !thread->own)
        mask_count(thread, parent->own ? parent->mask : parent->counted_mask);
    route_alert(thread);
}

void signals_leave(struct thread *thread)
{
    mask_change(thread, ~(signal_set)0, 0, true);
    spin_take(&threads.lock);
    pending_drop(&thread->pending, ~(signal_set)0);
    thread->leaving = true;
    spin_drop(&threads.lock);
}

signal_set signals_pending(void)
{
    struct thread *self = thread_self;
    signal_set pending = 0;
    sys(rt_sigpending, &pending, sizeof pending);
    signals_catch_up();
    spin_take(&threads.lock);
    pending |= self->pending.set | process_pending.set;
    spin_drop(&threads.lock);
    return pending & self->mask;
}

long signal_wait(const signal_set *set, siginfo_t *out, const struct timespec *timeout)
{
    struct thread *self = thread_self;
    if (!probe_read(set, sizeof *set) || !probe_optional(NULL, out, sizeof *out) ||
        !probe_optional(timeout, NULL, sizeof *timeout))
        return -EFAULT;
    if (timeout && !timespec_valid(timeout))
        return -EINVAL;
    signal_set awaited = *set & ~UNBLOCKABLE, in_kernel = awaited & ~SIGNAL_BIT(SIGNAL_POKE);
    siginfo_t info;
    mask_change(self, self->mask, awaited, false);
    long result =
        route_take(self, awaited, &info)
            ? info.si_signo
            : io_call(&SYS_CALL(rt_sigtimedwait, &in_kernel, &info, timeout, sizeof in_kernel));
    if ((result == -EINTR || result == -ENTRY_RESTART_ALWAYS) && route_take(self, awaited, &info))
        result = info.si_signo;
    mask_change(self, self->mask, 0, false);
    if (result > 0 && out)
        *out = info;
    return result;
}
