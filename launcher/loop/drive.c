#include "launcher/loop/drive.h"

#include "base/cpus.h"
#include "base/linux.h"
#include "core/loop.h"
#include "core/wait.h"
#include "fd/registry.h"
#include "io/interrupt.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/boundary.h"
#include "launcher/thread/cpu_time.h"

/* An idle carrier ends after this long. */
#define IDLE_TIME (250 * MILLISECOND)
/* A solo thread waits on its own carrier for at most this long. */
#define BRIEF_WAIT (20 * MILLISECOND)
/* Handing a loop on costs a few hundredths of this. So a thread earns one hand-over for each such
 * stretch that it computes alone, and spends one each time that it wakes. */
#define TIME_PER_CREDIT (400 * MICROSECOND)
enum { MAX_CREDIT = 16, RELIEF_TRIES = 80 };

struct loops loops;

static struct {
    spin_t lock;
    struct list carriers;
} idle;

/* == Switching == */

/* This switches what the kernel would, beyond the registers. */
void carrier_on_switch(env_t *env, routine_t *to)
{
    struct carrier *self = carrier_self;
    struct thread *from = self->running, *next = to == env->main ? NULL : to->arg;
    cpu_time_on_switch(self);
    uint32_t keys = protection_keys_read();
    if (from) {
        from->protection_keys = keys;
        store_relaxed(&from->carrier, NULL);
    }
    if (next) {
        if (next->protection_keys != keys)
            __asm__ volatile("wrpkru" : : "a"(next->protection_keys), "c"(0), "d"(0) : "memory");
        if (unlikely(next->stack.guard))
            guard_hold(&self->guards, next->stack.guard);
        /* Either the sender of a signal sees this, or the thread sees its alert. */
        store_ordered(&next->carrier, self);
    }
    self->running = next;
    char *tls = next ? next->tls : self->tls;
    TLS_OF(tls, env_of_thread) = env;
    TLS_OF(tls, carrier_self) = self;
    /* The compiler takes the thread pointer for a constant, so it must use that before the change.
     */
    int *attention = &TLS_OF(tls, entry_attention);
    __asm__ volatile("wrfsbase %1" : "+r"(attention) : "r"(tls) : "memory");
    /* A handler that ran before the switch has asked for the attention of another thread. */
    if (unlikely(load_relaxed(&self->has_caught)))
        *attention = 1;
}

void thread_post(struct thread *thread, env_t *env)
{
    routine_t *co = thread->co;
    if (env == co->env)
        sched_ready(env, co);
    else
        inbox_move(co, env);
}

void thread_leave(void (*deferred)(struct thread *))
{
    struct carrier *self = carrier_self;
    routine_t *co = thread_self->co;
    self->deferred = deferred;
    self->leaver = thread_self;
    routine_set_state(co, ROUTINE_RUNNABLE);
    switch_to(self->env, co, self->env->sched.driver);
}

void carrier_collect_leaver(void)
{
    struct carrier *self = carrier_self;
    struct thread *leaver = self->leaver;
    if (leaver) {
        self->leaver = self->solo = self->bound_to = NULL;
        self->reserved = false;
        self->deferred(leaver);
    }
}

/* == Taking a loop over == */

bool loop_relieve(struct loop *loop, uint64_t switches)
{
    store_ordered(&loop->stuck_at, switches);
    if (exchange(&loop->relief_coming, true))
        return true;
    spin_take(&idle.lock);
    /* The carrier that has been idle least is taken, so that the others can end. */
    struct link *last = idle.carriers.first ? idle.carriers.first->prev : NULL;
    struct carrier *relief = last ? container_of(last, struct carrier, idle_link) : NULL;
    if (relief) {
        list_remove(&idle.carriers, last);
        store_ordered(&relief->errand, loop);
    }
    spin_drop(&idle.lock);
    if (relief) {
        carrier_alarm(&relief->alarm);
        return true;
    }
    if ((relief = carrier_new())) {
        relief->errand = loop;
        if (carrier_start(relief, carrier_drive))
            return true;
    }
    store_ordered(&loop->relief_coming, false);
    return false;
}

static bool is_stuck(struct loop *loop)
{
    return load_relaxed(&loop->env->switches) == load_ordered(&loop->stuck_at);
}

/* The two carriers swap envs. The other one learns of it in runtime_enter. */
static bool loop_take(struct carrier *self, struct loop *loop)
{
    struct carrier *holder = load_acquire(&loop->carrier);
    for (unsigned tries = 0; tries < RELIEF_TRIES && is_stuck(loop); spin_pause(&tries)) {
        uintptr_t away = CARRIER_AWAY;
        if (!compare_swap(&holder->state, &away, (uintptr_t)self->env))
            continue;
        env_t *env = loop->env;
        env->current = env->main;
        env->started--;
        round_end(env);
        counter_step(&env->switches);
        self->loop = loop;
        self->env = env_of_thread = env;
        store_release(&loop->carrier, self);
        return true;
    }
    return false;
}

static void errand_run(struct carrier *self)
{
    struct loop *loop = exchange(&self->errand, NULL);
    uint64_t tried;
    bool taken;
    /* Whoever asks while `relief_coming` is set leaves the request to this carrier. */
    do {
        tried = load_ordered(&loop->stuck_at);
        taken = loop_take(self, loop);
        store_ordered(&loop->relief_coming, false);
    } while (!taken && load_ordered(&loop->stuck_at) != tried &&
             !exchange(&loop->relief_coming, true));
}

COLD void carrier_on_relieved(env_t *private_env)
{
    struct carrier *self = carrier_self;
    routine_t *co = thread_self->co;
    thread_self->home = self->loop;
    self->loop = NULL;
    self->solo = thread_self;
    self->env = env_of_thread = private_env;
    private_env->current = co;
    private_env->started++;
    store_ordered(&co->env, private_env);
    store_relaxed(&self->charge_due, true);
    /* The frames of the driver that chose this thread are of no use any more. */
    coctx_inherit(&private_env->main->ctx);
    coctx_prepare(&private_env->main->ctx, self->stack, carrier_drive, NULL);
}

bool runtime_leave_for_long(void)
{
    struct carrier *self = carrier_self;
    uint64_t switches = self->env->switches;
    runtime_leave();
    if (!self->loop)
        return true;
    store_relaxed(&self->solo_since, carrier_cpu_time(self));
    return loop_relieve(self->loop, switches);
}

/* == Solo threads == */

static void credit_earn(struct carrier *self)
{
    int64_t now = carrier_cpu_time(self);
    int64_t credit =
        thread_self->credit + (now - load_relaxed(&self->solo_since)) / TIME_PER_CREDIT;
    thread_self->credit = (int)min_of(credit, MAX_CREDIT);
    store_relaxed(&self->solo_since, now);
}

static void post_home(struct thread *thread)
{
    thread_post(thread, thread->home->env);
}

bool thread_rejoin(void)
{
    struct carrier *self = carrier_self;
    if (likely(self->loop) || self->bound)
        return false;
    credit_earn(self);
    if (thread_self->credit)
        entry_attention = 1;
    thread_leave(post_home);
    return true;
}

void thread_before_brief_wait(void)
{
    struct carrier *self = carrier_self;
    if (self->loop || self->bound)
        return;
    credit_earn(self);
    if (thread_self->credit)
        thread_self->credit--;
    else
        thread_leave(post_home);
}

static void post_to_own(struct thread *thread)
{
    thread_post(thread, thread->own->env);
}

void thread_settle(void)
{
    struct thread *self = thread_self;
    struct carrier *own = load_acquire(&self->own);
    if (own && !own->bound_to) {
        if (own != carrier_self)
            thread_leave(post_to_own);
        carrier_diverge();
        own->bound_to = self;
        self->co->hooks = false;
        sys(set_robust_list, self->robust_list, sizeof *self->robust_list);
        sys(prctl, PR_SET_NAME, self->name);
        signals_bind();
    }
    if (!carrier_self->loop) {
        /* Each signal leaves an alert, and the driver of a private env may never run. */
        inbox_read(carrier_self->env);
    } else if (self->credit) {
        self->credit--;
        runtime_leave_for_long();
        runtime_enter();
    }
}

static void solo_round(struct carrier *self)
{
    env_t *env = self->env;
    int64_t until = self->solo && self->solo->waits_briefly ? deadline_after(BRIEF_WAIT) : NEVER;
    loop_gather(env, until);
    if (deadline_passed(until) && self->solo->co->state == ROUTINE_PARKED)
        wait_interrupt(env, self->solo->co, WAIT_ON_A_LOOP);
    loop_dispatch(env);
    carrier_collect_leaver();
}

/* == Loops == */

/* The caller holds loops.lock. Returns NULL, or why it could not. */
static const char *loop_start(void)
{
    struct loop *loop = &loops.all[loops.count];
    struct carrier *carrier = carrier_new();
    if (!carrier)
        return "it has no memory to spare";
    env_t *env = carrier->env;
    /* Opened at the first wait, these would take a low number for a moment while the program counts
     * on getting it. */
    if (!registry_open(env)) {
        carrier_free(carrier);
        return "it has no descriptors to spare";
    }
    env->holder = loops.count || loops.fixed_count > 1 ? LOCK_UNBIASED : lock_holder_new();
    *loop = (struct loop){.env = env, .carrier = carrier, .idle = true};
    carrier->loop = loop;
    if (!carrier_start(carrier, carrier_drive)) {
        loop_end(env);
        return "it may not start another kernel thread";
    }
    store_release(&loops.count, loops.count + 1);
    return NULL;
}

const char *loops_start(void)
{
    idle.carriers = (struct list){0};
    loops.count = 0;
    loops.closing = false;
    spin_take(&loops.lock);
    const char *lack = loop_start();
    while (!lack && loops.count < loops.fixed_count && !loop_start())
        continue;
    spin_drop(&loops.lock);
    return lack;
}

void loops_stop(void)
{
    spin_take(&loops.lock);
    store_ordered(&loops.closing, true);
    spin_drop(&loops.lock);
    for (int i = 0; i < loops.count; i++)
        env_request(loops.all[i].env, REQUEST_LOOK);
    spin_take(&idle.lock);
    list_for_each(link, &idle.carriers)
        carrier_alarm(&container_of(link, struct carrier, idle_link)->alarm);
    spin_drop(&idle.lock);
    carrier_alarm(&monitor_alarm);
}

struct loop *loop_for_child(const struct thread *parent)
{
    static unsigned turn;
    if (loops.fixed_count > 1)
        return &loops.all[(fetch_add(&turn, 1) + 1) % loops.count];
    return carrier_self->loop ? carrier_self->loop : parent->home;
}

/* The caller holds loops.lock. Counting the CPUs reads files, and a saturated loop asks often. */
static int loops_allowed(void)
{
    static int count;
    static int64_t stale_at;
    if (deadline_passed(stale_at)) {
        count = cpus_usable();
        stale_at = deadline_after(SECOND);
    }
    return min_of(count, LOOPS_MAX);
}

/* Returns a loop that is at most half busy, which it starts if it must and may; or NULL. */
static struct loop *loop_with_room(const struct loop *busy)
{
    struct loop *best = NULL;
    spin_take(&loops.lock);
    for (struct loop *loop = loops.all; loop < loops.all + loops.count; loop++)
        if (loop != busy && load_relaxed(&loop->load) < (best ? best->load : FULL_LOAD / 2))
            best = loop;
    if (!best && !loops.fixed_count && !loops.closing && loops.count < loops_allowed() &&
        !loop_start())
        best = &loops.all[loops.count - 1];
    if (best) {
        /* It counts as busy, so that the monitor does not drain it before it has begun. */
        store_relaxed(&best->load, FULL_LOAD / 2);
        store_relaxed(&best->draining, false);
    }
    spin_drop(&loops.lock);
    return best;
}

/* Moves every runnable thread to another loop, or with a `stride` of 2 every other one. */
static void loop_shed(struct loop *loop, struct loop *target, unsigned stride)
{
    unsigned position = 0;
    for (routine_t *co = loop->env->sched.runnable.first, *next; target && co; co = next) {
        next = co->next;
        if (position++ % stride == 0) {
            queue_remove(&loop->env->sched.runnable, co);
            thread_post(co->arg, target->env);
        }
    }
}

/* If the monitor woke now it could preempt this carrier, and the kernel might then prefer a third
 * thread for a whole slice. */
static void monitor_wake_soon(void)
{
    if (!interrupt_timer_set(load_relaxed(&loops.monitor_timer), TICK))
        carrier_alarm(&monitor_alarm);
}

/* A lone request is over before the monitor's timer fires, so the monitor can sleep on. */
static void monitor_let_sleep(struct loop *loop)
{
    loop->woke_monitor = false;
    interrupt_timer_set(load_relaxed(&loops.monitor_timer), 0);
    /* Either a loop that turns busy sees this, or this carrier sees that loop busy. */
    store_ordered(&loops.monitor_asleep, true);
    if (!loops_are_idle())
        monitor_wake_soon();
}

static void loop_round(struct loop *loop)
{
    env_t *env = loop->env;
    if (!env->sched.runnable.first) {
        store_relaxed(&loop->idle, true);
        if (unlikely(loop->woke_monitor))
            monitor_let_sleep(loop);
    }
    int64_t last_round = env->sched.round_began;
    if (!env->sched.runnable.first || env->sched.budget <= 0)
        loop_gather(env, NEVER);
    if (unlikely(load_relaxed(&loop->draining)))
        loop_shed(loop, loops.all, 1);
    if (!env->sched.runnable.first)
        return;
    if (loop->idle) {
        counter_add(&loop->idle_spells, 1);
        /* Either the monitor sees this before it sleeps, or this carrier sees it asleep. */
        store_ordered(&loop->idle, false);
        if (load_ordered(&loops.monitor_asleep) && exchange(&loops.monitor_asleep, false)) {
            monitor_wake_soon();
            loop->woke_monitor = env->sched.round_began - last_round > TICK;
        }
    }
    if (unlikely(load_relaxed(&loop->overloaded)) && exchange(&loop->overloaded, false))
        loop_shed(loop, loop_with_room(loop), 2);
    loop_dispatch(env);
    carrier_collect_leaver();
}

/* == Idle carriers == */

/* Returns when the carrier has an errand, or false if it should end. */
static bool errand_await(struct carrier *self)
{
    int64_t until = self->has_children ? NEVER : deadline_after(IDLE_TIME);
    spin_take(&idle.lock);
    list_push(&idle.carriers, &self->idle_link);
    while (!self->errand && !deadline_passed(until) && !load_ordered(&loops.closing)) {
        spin_drop(&idle.lock);
        carrier_sleep(&self->alarm, until);
        signals_collect();
        spin_take(&idle.lock);
    }
    if (!self->errand)
        list_remove(&idle.carriers, &self->idle_link);
    spin_drop(&idle.lock);
    return self->errand;
}

/* Returns false when the carrier should end. */
static bool carrier_step(struct carrier *self)
{
    signals_collect();
    if (self->solo || load_acquire(&self->reserved)) {
        solo_round(self);
        return true;
    }
    if (self->bound || load_relaxed(&loops.closing))
        return false;
    if (self->loop)
        loop_round(self->loop);
    else if (self->errand || errand_await(self))
        errand_run(self);
    else
        return false;
    return true;
}

void carrier_drive(void *unused)
{
    (void)unused;
    struct carrier *self = carrier_self;
    carrier_collect_leaver();
    while (carrier_step(self))
        continue;
    if (self->loop || self->env->loop.poller) {
        loop_end(self->env);
        self->env->holder = LOCK_UNBIASED;
    }
    signals_close();
    carrier_exit();
}
