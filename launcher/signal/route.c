#include "launcher/signal/route.h"

#include "core/table.h"
#include "core/wait.h"
#include "launcher/signal/pending.h"
#include "launcher/thread/carrier.h"

#define FOR_WHOEVER_RUNS (SIGNAL_BIT(SIGPROF) | SIGNAL_BIT(SIGVTALRM))

signal_set signalfd_signals, monitor_mask, blocked_by_all;
struct pending process_pending;

/* A thread's wait has been cut short for each of these signals of the process. If another took one,
 * that thread's call would start again with its whole timeout. threads.lock guards the set, which
 * is the union of every thread's `reserved`. */
static signal_set reserved;
/* A timer has put these in process_pending. The monitor blocks them until they have been taken, so
 * that the kernel holds a fast timer back and counts its overruns. threads.lock guards the set. */
static signal_set held;

void route_reset(void)
{
    process_pending = (struct pending){0};
    pending_count = reserved = held = 0;
}

/* == Reservations == */

/* Returns the process's pending signals that this thread may take. The caller holds threads.lock.
 */
static signal_set open_to(const struct thread *thread)
{
    return process_pending.set & (~reserved | thread->reserved);
}

static void unreserve(struct thread *thread, signal_set signals)
{
    reserved &= ~(thread->reserved & signals);
    thread->reserved &= ~signals;
}

static bool take(struct thread *thread, signal_set among, siginfo_t *info)
{
    bool taken = pending_take(&thread->pending, among, info) ||
                 pending_take(&process_pending, among & open_to(thread), info);
    unreserve(thread, ~process_pending.set);
    return taken;
}

void signals_discard(int number)
{
    pending_drop(&process_pending, SIGNAL_BIT(number));
    for (struct link *link = threads.all.first; link && (pending_count || reserved);
         link = link->next) {
        struct thread *thread = container_of(link, struct thread, link);
        pending_drop(&thread->pending, SIGNAL_BIT(number));
        unreserve(thread, SIGNAL_BIT(number));
    }
}

/* == Telling threads == */

static signal_set wanted_by(const struct thread *thread)
{
    return ~thread->mask | thread->awaited;
}

bool route_alert(struct thread *thread)
{
    bool has_signal =
        (thread->pending.set | open_to(thread)) & wanted_by(thread) || thread->summoned;
    bool alerted = load_relaxed(&thread->co->alerts) & ALERT_SIGNAL;
    if (has_signal)
        fetch_or(&thread->co->alerts, ALERT_SIGNAL);
    else if (alerted)
        fetch_and(&thread->co->alerts, ~ALERT_SIGNAL);
    return has_signal;
}

static struct thread *taker_for(signal_set signals)
{
    if (thread_self && signals & FOR_WHOEVER_RUNS & wanted_by(thread_self))
        return thread_self;
    if (threads.leader && signals & wanted_by(threads.leader))
        return threads.leader;
    list_for_each(link, &threads.all) {
        struct thread *thread = container_of(link, struct thread, link);
        if (signals & wanted_by(thread))
            return thread;
    }
    return NULL;
}

void thread_interrupt(struct thread *thread)
{
    routine_t *co = thread && thread != thread_self ? thread->co : NULL;
    uint64_t id = co ? routine_id(co) : 0;
    struct carrier *running_on = co ? load_ordered(&thread->carrier) : NULL;
    spin_drop(&threads.lock);
    if (!co)
        return;
    for (unsigned tries = 0; inbox_alert(env_peek(), co, id);)
        spin_pause(&tries);
    if (running_on)
        carrier_poke(running_on);
}

/* Interrupts `thread`, which may be NULL, if it has a signal. This releases threads.lock. */
static void interrupt(struct thread *thread)
{
    thread_interrupt(thread && route_alert(thread) ? thread : NULL);
}

void thread_summon(struct thread *thread)
{
    store_relaxed(&thread->summoned, true);
    interrupt(thread);
}

void signals_answer_summons(void)
{
    struct thread *self = thread_self;
    if (!load_relaxed(&self->summoned))
        return;
    spin_take(&threads.lock);
    self->summoned = false;
    route_alert(self);
    spin_drop(&threads.lock);
}

/* Only the caller's own id lets it choose any si_code. */
static long send_through_kernel(const siginfo_t *info)
{
    return sys(rt_sigqueueinfo, carrier_self->id, info->si_signo, info);
}

/* Returns whether the thread is parked or in the kernel. The caller holds threads.lock. */
static bool is_waiting(const struct thread *thread)
{
    const struct carrier *carrier = load_ordered(&thread->carrier);
    return !carrier || (load_relaxed(&carrier->state) != CARRIER_IN_RUNTIME &&
                        !load_relaxed(&TLS_OF(thread->tls, entry_outside)));
}

/* Tells `thread`, which may be NULL, of the process's pending signal `bit`. A thread that is
 * running gets no reservation: the kernel may be slow to give it a CPU, and any other that unblocks
 * the signal meanwhile must take it. This releases threads.lock. */
static void interrupt_for_process(struct thread *thread, signal_set bit)
{
    if (thread && !(reserved & bit) && is_waiting(thread)) {
        thread->reserved |= bit & process_pending.set;
        reserved |= thread->reserved;
    }
    interrupt(thread);
}

signal_set route_update(struct thread *thread, signal_set mask, signal_set awaited)
{
    signal_set former = wanted_by(thread);
    thread->mask = mask;
    thread->awaited = awaited;
    unreserve(thread, ~wanted_by(thread));
    route_alert(thread);
    return process_pending.set & former & ~wanted_by(thread);
}

void route_again(signal_set signals)
{
    for (; signals; signals &= signals - 1) {
        spin_take(&threads.lock);
        signal_set one = signals & -signals & process_pending.set;
        interrupt_for_process(one ? taker_for(one) : NULL, one);
    }
}

/* The kernel sends the signals of setitimer as its own. */
static bool is_from_timer(const siginfo_t *info)
{
    return info->si_code == SI_TIMER || info->si_code == SI_KERNEL;
}

long signal_send(int id, const siginfo_t *info)
{
    int number = info->si_signo;
    signal_set bit = number ? SIGNAL_BIT(number) : 0;
    spin_take(&threads.lock);
    struct thread *thread = id ? thread_find(id) : taker_for(bit);
    bool blocked = !thread || thread->mask & bit;
    /* The monitor is about to refresh its mask, and the kernel can hold any more of these. */
    if (carrier_self == load_relaxed(&carrier_monitor))
        store_relaxed(&monitor_mask, monitor_mask | (bit & blocked_by_all));
    if ((id && (!thread || thread->leaving)) || !number || (!blocked && action_ignores(number))) {
        spin_drop(&threads.lock);
        return id && !thread ? -ESRCH : 0;
    }
    /* A signalfd can only read it from the kernel, where it is the whole process's. */
    if (bit & UNBLOCKABLE || (blocked && bit & monitor_mask & load_relaxed(&signalfd_signals) &&
                              !(thread && thread->awaited & bit))) {
        spin_drop(&threads.lock);
        return send_through_kernel(info);
    }
    bool queued = pending_add(id ? &thread->pending : &process_pending, info);
    if (queued && !id && is_from_timer(info))
        store_ordered(&held, held | (bit & ~ALWAYS_OPEN));
    interrupt_for_process(thread, id ? 0 : bit);
    return queued ? 0 : -EAGAIN;
}

/* == Carriers' masks == */

bool signal_is_heard(int number)
{
    return ~(thread_self->mask & load_ordered(&monitor_mask)) & SIGNAL_BIT(number);
}

signal_set signals_kernel_mask(void)
{
    const struct carrier *self = carrier_self;
    const struct thread *bound = self->bound_to;
    if (self->closed)
        return ALL_BUT_TRAPS & ~SIGNAL_BIT(SIGNAL_POKE);
    /* The kernel holds back what is pending here already, and so counts a timer's overruns. */
    if (bound)
        return (bound->mask | load_relaxed(&bound->pending.set)) & ~ALWAYS_OPEN;
    return self == load_relaxed(&carrier_monitor)
               ? load_ordered(&monitor_mask) | load_ordered(&held)
               : ~ALWAYS_OPEN;
}

/* Returns whether the monitor must now be told. The caller holds threads.lock. */
static bool held_release(void)
{
    if (!(held & ~process_pending.set))
        return false;
    store_ordered(&held, held & process_pending.set);
    store_ordered(&carrier_monitor->mask_stale, true);
    return true;
}

void signals_unlock(void)
{
    bool released = held_release();
    spin_drop(&threads.lock);
    if (released)
        carrier_alarm(&monitor_alarm);
}

/* == Taking signals == */

/* Returns the id of the thread that a caught signal is for, or 0 for the process. The kernel aims
 * SIGPIPE and SIGXFSZ at the thread whose call raised them. */
static int caught_for(const siginfo_t *info)
{
    bool by_call = (info->si_signo == SIGPIPE || info->si_signo == SIGXFSZ) &&
                   info->si_code == SI_USER && info->si_pid == threads.process_id;
    if (by_call && thread_self)
        return thread_self->id;
    /* On a bound carrier, a timer's and tgkill's signals are for its thread. */
    const struct thread *bound = carrier_self->bound_to;
    if (bound && (~bound->mask & SIGNAL_BIT(info->si_signo) || info->si_code == SI_TKILL ||
                  info->si_code == SI_TIMER))
        return bound->id;
    return info->si_code == SI_TKILL && load_relaxed(&threads.leader) ? threads.process_id : 0;
}

void signals_collect(void)
{
    struct carrier *self = carrier_self;
    while (load_relaxed(&self->has_caught) || load_relaxed(&self->mask_stale)) {
        store_relaxed(&self->has_caught, 0);
        compiler_fence();
        for (signal_set caught; (caught = load_relaxed(&self->caught));) {
            siginfo_t info = self->infos[__builtin_ctzl(caught)];
            fetch_and(&self->caught, ~(caught & -caught));
            signal_send(caught_for(&info), &info);
        }
        while (self->ring_out != load_acquire(&self->ring_in)) {
            siginfo_t info = self->ring[self->ring_out % count_of(self->ring)];
            store_release(&self->ring_out, self->ring_out + 1);
            signal_send(caught_for(&info), &info);
        }
        /* A signal stays blocked from its catch until here, so that the ring cannot fill and a
         * fast timer cannot keep us from getting here. So the mask is opened only if nothing new
         * has been caught. */
        if (exchange(&self->mask_stale, false)) {
            signal_set mask = signals_kernel_mask();
            struct sys_call call = SYS_CALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
            if (sys_gate_unless(&call, &self->has_caught) == -ERESTART)
                self->mask_stale = true;
        }
    }
}

bool signal_next(siginfo_t *info, struct action *action)
{
    struct thread *self = thread_self;
    spin_take(&threads.lock);
    bool found;
    while ((found = take(self, ~self->mask, info)) && action_ignores(info->si_signo))
        continue;
    if (found)
        *action = action_use(info->si_signo);
    route_alert(self);
    signals_unlock();
    return found;
}

bool route_take(struct thread *self, signal_set among, siginfo_t *info)
{
    spin_take(&threads.lock);
    bool taken = take(self, among, info);
    route_alert(self);
    signals_unlock();
    return taken;
}

void signals_note_signalfd(signal_set signals)
{
    struct thread *self = thread_self;
    fetch_or(&signalfd_signals, signals);
    for (siginfo_t info; route_take(self, signals & load_ordered(&monitor_mask), &info);)
        send_through_kernel(&info);
}

void signals_hand_back(void)
{
    struct thread *self = thread_self;
    spin_take(&threads.lock);
    siginfo_t info;
    while (pending_take(&self->pending, ~(signal_set)0, &info))
        sys(rt_tgsigqueueinfo, threads.process_id, carrier_self->id, info.si_signo, &info);
    while (pending_take(&process_pending, ~(signal_set)0, &info))
        send_through_kernel(&info);
    held_release();
    spin_drop(&threads.lock);
}

bool signals_claim_native(signal_set among, struct action *action)
{
    /* A signal that queues would lose its place, but a thread gets only one cancel. */
    signal_set claimable = SIGNAL_BIT(__SIGRTMIN);
    for (int number = 1; number < __SIGRTMIN; number++) {
        struct action known = action_peek(number);
        claimable |= action_has_handler(&known) ? SIGNAL_BIT(number) : 0;
    }
    among &= claimable;
    siginfo_t info;
    long number = sys(rt_sigtimedwait, &among, &info, &(struct timespec){0}, sizeof among);
    if (number <= 0)
        return false;
    sys(rt_tgsigqueueinfo, threads.process_id, sys(gettid, 0), number, &info);
    kernel_action((int)number, NULL, action);
    return true;
}
