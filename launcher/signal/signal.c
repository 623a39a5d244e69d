#include "launcher/signal/signal.h"

#include "base/pool.h"
#include "core/table.h"
#include "core/wait.h"
#include "io/io.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/probe.h"

#include <string.h>
#include <sys/resource.h>

enum { FIRST_QUEUED = 32 /* signals below this do not queue */, COUNT_BITS = 24 };

#define ALWAYS_OPEN (NEVER_BLOCKED | SIGNAL_BIT(SIGNAL_POKE))
/* Only libc itself blocks its cancellation signal, and only for a few instructions. */
#define LIBC_ONLY SIGNAL_BIT(32)
#define FOR_WHOEVER_RUNS (SIGNAL_BIT(SIGPROF) | SIGNAL_BIT(SIGVTALRM))

struct queued {
    struct link link;
    siginfo_t info;
};

signal_set signalfd_signals;

/* All under threads.lock. */
static struct pending process_pending;
static size_t queued_count;
/* The process's signals for which a thread has been interrupted: the union of every thread's
 * `reserved`. If another took one, that thread's call would start again with its whole timeout. */
static signal_set reserved;
/* Signals that a timer has put in process_pending. The monitor blocks them until they have
 * been taken, so that the kernel holds a fast timer back and counts its overruns. */
static signal_set held;
/* For each signal, how many threads do not block it. Word n holds bit n of all 64 counts. */
static signal_set open_counts[COUNT_BITS];
/* What the monitor should block. */
static signal_set kernel_mask;

/* == Pending sets == */

static bool pending_add(struct pending *pending, const siginfo_t *info)
{
    signal_set bit = SIGNAL_BIT(info->si_signo);
    if (pending->set & bit && info->si_signo < FIRST_QUEUED)
        return true;
    struct queued *queued = pool_alloc(sizeof *queued);
    if (!queued)
        return false;
    queued->info = *info;
    list_push(&pending->queue, &queued->link);
    pending->set |= bit;
    store_relaxed(&queued_count, queued_count + 1);
    return true;
}

/* Takes the oldest of the lowest-numbered signal in `among`, faults first. */
static bool pending_take(struct pending *pending, signal_set among, siginfo_t *info)
{
    signal_set set = pending->set & among;
    if (!set)
        return false;
    int number = __builtin_ctzl(set & FAULT_SIGNALS ? set & FAULT_SIGNALS : set) + 1;
    struct queued *taken = NULL;
    pending->set &= ~SIGNAL_BIT(number);
    list_for_each(link, &pending->queue) {
        struct queued *queued = container_of(link, struct queued, link);
        if (queued->info.si_signo != number)
            continue;
        if (taken) {
            pending->set |= SIGNAL_BIT(number);
            break;
        }
        *info = queued->info;
        list_remove(&pending->queue, link);
        taken = queued;
    }
    pool_free(taken, sizeof *taken);
    store_relaxed(&queued_count, queued_count - 1);
    return taken != NULL;
}

static void pending_drop(struct pending *pending, signal_set among)
{
    for (siginfo_t info; pending_take(pending, among, &info);)
        continue;
}

/* The process's pending signals that this thread may take. */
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
    for (struct link *link = threads.all.first; link && (queued_count || reserved);
         link = link->next) {
        struct thread *thread = container_of(link, struct thread, link);
        pending_drop(&thread->pending, SIGNAL_BIT(number));
        unreserve(thread, SIGNAL_BIT(number));
    }
}

bool signal_queue_is_full(void)
{
    struct rlimit limit;
    return !sys(prlimit64, 0, RLIMIT_SIGPENDING, NULL, &limit) &&
           load_relaxed(&queued_count) >= limit.rlim_cur;
}

/* == Telling threads == */

static signal_set wanted_by(const struct thread *thread)
{
    return ~thread->mask | thread->awaited;
}

/* Makes the thread's alert say whether it has a signal to take. */
static bool alert_update(struct thread *thread)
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

/* Releases the lock. `thread` may be NULL. */
static void interrupt(struct thread *thread)
{
    routine_t *co = thread && alert_update(thread) && thread != thread_self ? thread->co : NULL;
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
    alert_update(self);
    spin_drop(&threads.lock);
}

/* Only the caller's own id lets it choose any si_code. */
static long send_through_kernel(const siginfo_t *info)
{
    return sys(rt_sigqueueinfo, carrier_self->id, info->si_signo, info);
}

/* Releases the lock. Gives `thread`, which may be NULL, the process's pending signal `bit`, unless
 * another thread has it. */
static void interrupt_for_process(struct thread *thread, signal_set bit)
{
    if (thread && !(reserved & bit)) {
        thread->reserved |= bit & process_pending.set;
        reserved |= thread->reserved;
    }
    interrupt(thread);
}

/* Finds other threads for the process's signals in `signals`. */
static void pass_on(signal_set signals)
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
    if ((id && (!thread || thread->leaving)) || !number || (!blocked && action_ignores(number))) {
        spin_drop(&threads.lock);
        return id && !thread ? -ESRCH : 0;
    }
    /* A signalfd can only read it from the kernel, where it is the whole process's. */
    if (bit & UNBLOCKABLE || (blocked && bit & kernel_mask & load_relaxed(&signalfd_signals) &&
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

/* == Masks == */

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

/* Under the lock. Returns whether the kernel's mask must change. */
static bool mask_count(struct thread *thread, signal_set mask)
{
    counts_add(thread->counted_mask & ~mask);
    counts_subtract(mask & ~thread->counted_mask);
    thread->counted_mask = mask;
    signal_set open = 0, former = kernel_mask;
    for (int i = 0; i < COUNT_BITS; i++)
        open |= open_counts[i];
    store_relaxed(&kernel_mask, ~open & ~ALWAYS_OPEN);
    return kernel_mask != former;
}

bool signal_is_heard(int number)
{
    return ~(thread_self->mask & load_ordered(&kernel_mask)) & SIGNAL_BIT(number);
}

signal_set signals_kernel_mask(void)
{
    const struct carrier *self = carrier_self;
    const struct thread *bound = self->bound_to;
    if (self->closed)
        return ~SIGNAL_BIT(SIGNAL_POKE);
    /* The kernel holds back what is pending here already, and so counts a timer's overruns. */
    if (bound)
        return (bound->mask | load_relaxed(&bound->pending.set)) & ~ALWAYS_OPEN;
    return self == load_relaxed(&carrier_monitor) ? load_ordered(&kernel_mask) | load_ordered(&held)
                                                  : ~ALWAYS_OPEN;
}

/* Under threads.lock. Returns whether the monitor must now be told. */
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

static void mask_change(struct thread *self, signal_set mask, signal_set awaited, bool counts)
{
    spin_take(&threads.lock);
    signal_set former = wanted_by(self);
    self->mask = mask & ~UNBLOCKABLE;
    self->awaited = awaited;
    bool bound = carrier_self->bound_to;
    bool changed = counts && mask_count(self, bound ? ~(signal_set)0 : self->mask);
    signal_set orphaned = process_pending.set & former & ~wanted_by(self);
    unreserve(self, ~wanted_by(self));
    alert_update(self);
    spin_drop(&threads.lock);
    if (bound && counts)
        mask_refresh(NULL);
    if (changed)
        carrier_ask_monitor(mask_refresh, NULL);
    pass_on(orphaned);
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
    /* The next such call will open the same signals, and until then they can be queued here. */
    signal_set closing = self->saved_mask & ~self->counted_mask & ~UNBLOCKABLE;
    bool queued_here = !(closing & ~(actions_handled() & ~load_relaxed(&signalfd_signals)));
    bool counts = carrier_self->bound_to || !queued_here || self->counted_mask & ~self->saved_mask;
    mask_change(self, self->saved_mask, 0, counts);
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

long mask_call(int how, const signal_set *mask, signal_set *old)
{
    signal_set former = thread_self->mask;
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

/* Moves what the kernel holds for this thread, and not for the process, to the thread's queue. The
 * kernel hands out a thread's own first, so a marker that is sent to it shows where they end. */
static void own_signals_adopt(struct thread *self, int number)
{
    signal_set bit = SIGNAL_BIT(number);
    siginfo_t info = {.si_signo = number, .si_code = number < FIRST_QUEUED ? SI_USER : SI_QUEUE};
    info.si_pid = -1;
    if (sys(rt_tgsigqueueinfo, threads.process_id, carrier_self->id, number, &info))
        return;
    while (sys(rt_sigtimedwait, &bit, &info, &(struct timespec){0}, sizeof bit) > 0 &&
           info.si_pid != -1) {
        pending_add(&self->pending, &info);
        /* A signal that does not queue has swallowed the marker. */
        if (number < FIRST_QUEUED)
            return;
    }
}

bool signals_adopt(struct thread *first, signal_set mask)
{
    process_pending = (struct pending){0};
    queued_count = reserved = held = 0;
    memset(open_counts, 0, sizeof open_counts);
    first->mask = mask;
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
    /* libc starts it with everything blocked. Otherwise it adds nothing to its parent's part. */
    if (!(parent->mask & LIBC_ONLY) && !thread->own)
        mask_count(thread, parent->own ? parent->mask : parent->counted_mask);
    alert_update(thread);
}

void signals_leave(struct thread *thread)
{
    mask_change(thread, ~(signal_set)0, 0, true);
    spin_take(&threads.lock);
    pending_drop(&thread->pending, ~(signal_set)0);
    thread->leaving = true;
    spin_drop(&threads.lock);
}

/* == Taking signals == */

/* The kernel aims these at the thread whose call raised them. */
static int caught_for(const siginfo_t *info)
{
    bool by_call = (info->si_signo == SIGPIPE || info->si_signo == SIGXFSZ) &&
                   info->si_code == SI_USER && info->si_pid == threads.process_id;
    if (by_call && thread_self)
        return thread_self->id;
    /* So are a timer's, and tgkill's, on a bound carrier. */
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
         * fast timer cannot keep us from getting here. Hence the test of `has_caught`. */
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
    alert_update(self);
    signals_unlock();
    return found;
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

static bool take_now(struct thread *self, signal_set among, siginfo_t *info)
{
    spin_take(&threads.lock);
    bool taken = take(self, among, info);
    alert_update(self);
    signals_unlock();
    return taken;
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
        take_now(self, awaited, &info)
            ? info.si_signo
            : io_call(&SYS_CALL(rt_sigtimedwait, &in_kernel, &info, timeout, sizeof in_kernel));
    if ((result == -EINTR || result == -ENTRY_RESTART_ALWAYS) && take_now(self, awaited, &info))
        result = info.si_signo;
    mask_change(self, self->mask, 0, false);
    if (result > 0 && out)
        *out = info;
    return result;
}

void signals_note_signalfd(signal_set signals)
{
    struct thread *self = thread_self;
    fetch_or(&signalfd_signals, signals);
    for (siginfo_t info; take_now(self, signals & load_ordered(&kernel_mask), &info);)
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
