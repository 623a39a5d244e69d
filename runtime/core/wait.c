#include "core/wait.h"

#include "base/pool.h"
#include "core/loop.h"
#include "core/table.h"

#include <errno.h>

_Static_assert(sizeof(struct wait) + sizeof(struct timer) <= STACK_ROOM,
               "the wait state fits at the top of a stack");

struct wait *wait_of(routine_t *co)
{
    if (likely(co->wait))
        return co->wait;
    void *memory = co->flags & ROUTINE_MAIN     ? co->env->main_room
                   : co->flags & ROUTINE_SHARED ? pool_alloc(sizeof(struct wait))
                                                : co->stack->room;
    return memory ? wait_set_up(co, memory) : NULL;
}

struct cleanup *cleanup_new(routine_t *co)
{
    struct wait *wait = wait_of(co);
    if (!wait)
        return NULL;
    if (!wait->cleanup)
        return &wait->first_cleanups[0];
    return wait->cleanup->outer ? pool_alloc(sizeof(struct cleanup)) : &wait->first_cleanups[1];
}

void cleanup_free(struct wait *wait, struct cleanup *cleanup)
{
    if (cleanup != &wait->first_cleanups[1])
        pool_free(cleanup, sizeof *cleanup);
}

void *cleanup_find(const routine_t *co, cleanup_fn *fn)
{
    for (struct cleanup *at = co->wait ? co->wait->cleanup : NULL; at; at = at->outer)
        if (at->fn == fn)
            return at->arg;
    return NULL;
}

void *wait_scratch(routine_t *co, size_t size)
{
    struct wait *wait = wait_of(co);
    if (!wait)
        return NULL;
    if (!wait->scratch || size > wait->scratch_size) {
        if (wait->scratch)
            pool_free(wait->scratch, wait->scratch_size);
        wait->scratch = pool_alloc(size);
        wait->scratch_size = pool_round(size);
    }
    return wait->scratch;
}

static int alert_error(const routine_t *co)
{
    unsigned alerts = co->shielded ? 0 : load_ordered(&co->alerts);
    return alerts & ALERT_CANCEL ? ECANCELED : alerts & ALERT_SIGNAL ? EINTR : 0;
}

static int64_t scope_deadline(const routine_t *co)
{
    return load_relaxed(&co->alerts) & ALERT_DEADLINE && !co->shielded ? co->wait->deadline : NEVER;
}

bool wait_past_deadline(const routine_t *co)
{
    return deadline_passed(scope_deadline(co));
}

/* A stack's room has one to spare, so that a server can sleep through a shortage of memory. */
static struct timer *spare_timer(const routine_t *co)
{
    return co->flags & ROUTINE_SHARED ? NULL : (struct timer *)(co->wait + 1);
}

static NOINLINE struct timer *timer_new(const routine_t *co)
{
    struct timer *timer = pool_alloc(sizeof *timer);
    return timer ? timer : spare_timer(co);
}

int wait_check(const routine_t *co)
{
    int error = alert_error(co);
    return !error && wait_past_deadline(co) ? ETIMEDOUT : error;
}

inline int wait_begin(env_t *env, const char *what, int64_t deadline)
{
    routine_t *co = env->current;
    if (deadline == AT_ONCE)
        return ETIMEDOUT;
    struct wait *wait = wait_of(co);
    if (unlikely(!wait))
        return ENOMEM;
    if (unlikely(load_ordered(&co->alerts))) {
        int error = wait_check(co);
        if (error)
            return error;
        deadline = min_of(deadline, scope_deadline(co));
    }
    if (deadline != NEVER) {
        if (unlikely(!wait->timer) && !(wait->timer = timer_new(co)))
            return ENOMEM;
        wait->timer->owner = co;
        wheel_add(&env->timers, wait->timer, deadline);
        wait->timed = true;
        wait->plain = false;
    }
    wait->what = what;
    store_relaxed(&wait->claim, WAIT_ON_ONE);
    return 0;
}

void wait_on_many(routine_t *co, struct waiter *waiters, size_t count)
{
    struct wait *wait = co->wait;
    for (size_t i = 0; i < count; i++)
        waiters[i] = (struct waiter){.co = co};
    wait->others = waiters;
    wait->other_count = count;
    wait->plain = false;
    store_relaxed(&wait->claim, WAIT_ON_MANY);
}

inline int wait_park(env_t *env)
{
    routine_t *co = env->current;
    routine_set_state(co, ROUTINE_PARKED);
    env->parked++;
    env->calls_without_wait = 0;
    if (unlikely(co->flags & ROUTINE_MAIN))
        return loop_run_for_main(env);
    return sched_switch(env, co, co->resumer);
}

/* A wait that fails at once every time must not let its caller keep the thread. */
static COLD int wait_refuse(env_t *env, int error, int64_t deadline)
{
    if (deadline != AT_ONCE && error != EINTR)
        wait_be_fair(env);
    return error;
}

int wait_until(env_t *env, const char *what, int64_t deadline)
{
    int error = wait_begin(env, what, deadline);
    if (unlikely(error))
        return wait_refuse(env, error, deadline);
    env->current->wait->claim = WAIT_ON_NOTHING;
    return wait_park(env);
}

inline int wait_in(env_t *env, struct list *queue, spin_t *held, const char *what, int64_t deadline,
                   void *data)
{
    int error = wait_begin(env, what, deadline);
    if (likely(!error))
        wait_enlist(queue, held, &env->current->wait->own, data);
    spin_drop(held);
    return unlikely(error) ? wait_refuse(env, error, deadline) : 0;
}

int wait_on(env_t *env, struct list *queue, spin_t *held, const char *what, int64_t deadline,
            void *data)
{
    int error = wait_in(env, queue, held, what, deadline, data);
    return unlikely(error) ? error : wait_park(env);
}

static void waiter_withdraw(const env_t *env, struct waiter *waiter)
{
    if (!load_relaxed(&waiter->queue))
        return;
    /* address_requeue may be moving it, under both locks. */
    spin_t *held;
    while (held = lock_take(load_relaxed(&waiter->lock), holder_of(env)),
           lock_held_as(held) != load_relaxed(&waiter->lock))
        spin_drop(held);
    list_remove(waiter->queue, &waiter->link);
    spin_drop(held);
}

static void reasons_withdraw(env_t *env, routine_t *co)
{
    struct wait *wait = co->wait;
    if (wait->timed)
        wheel_remove(&co->env->timers, wait->timer);
    waiter_withdraw(env, &wait->own);
    wait->own.queue = NULL;
    for (size_t i = 0; i < wait->other_count; i++)
        waiter_withdraw(env, &wait->others[i]);
    wait->other_count = 0;
    wait->timed = false;
    wait->plain = true;
}

bool wait_retract(env_t *env)
{
    bool won = wait_claim(env->current);
    if (won)
        reasons_withdraw(env, env->current);
    return won;
}

void wait_end(env_t *env, routine_t *co)
{
    reasons_withdraw(env, co);
    env->parked--;
    if (unlikely(co->flags & ROUTINE_MOVABLE))
        sched_ready_movable(env, co);
    else
        sched_ready(env, co);
}

void wait_wake_slow(env_t *env, routine_t *co)
{
    if (co->env == env)
        wait_end(env, co);
    else
        inbox_post(co);
}

void wait_interrupt(env_t *env, routine_t *co, int result)
{
    uint8_t *claim = &co->wait->claim;
    if (load_relaxed(claim) == WAIT_ON_NOTHING ? (*claim = WAIT_CLAIMED, true) : wait_claim(co)) {
        co->ctx.result = result;
        wait_end(env, co);
    }
}

void wait_heed_alerts(env_t *env, routine_t *co)
{
    int error = alert_error(co);
    if (error)
        wait_interrupt(env, co, error);
}

/* In batches, so that the cache misses of a large crowd overlap. */
void wait_expire_timers(env_t *env, int64_t now)
{
    routine_t *batch[32];
    for (size_t count = count_of(batch); count == count_of(batch);) {
        struct timer *timer;
        for (count = 0; count < count_of(batch) && (timer = wheel_pop(&env->timers, now));
             count++) {
            batch[count] = timer->owner;
            routine_prefetch(batch[count]);
        }
        for (size_t i = 0; i < count; i++)
            routine_prefetch_stack(batch[i]);
        for (size_t i = 0; i < count; i++) {
            batch[i]->wait->timed = false;
            wait_interrupt(env, batch[i], ETIMEDOUT);
        }
    }
}

struct waiter *waitq_peek(struct list *queue, const routine_t *except)
{
    list_for_each(link, queue) {
        routine_t *co = waiter_of(link)->co;
        if (co != except && load_relaxed(&co->wait->claim) != WAIT_CLAIMED)
            return waiter_of(link);
    }
    return NULL;
}

void waitq_claim_all(const env_t *env, struct list *queue, struct woken *woken)
{
    list_for_each(link, queue)
        if (waiter_claim(env, waiter_of(link)))
            woken_add(woken, waiter_of(link));
}

void woken_wake(env_t *env, struct woken *woken, int result)
{
    for (routine_t *co = woken->first, *next; co; co = next) {
        next = co->next;
        wait_wake(env, co, result);
    }
}

void waitq_wake_one(env_t *env, struct list *queue, spin_t *held, int result)
{
    struct waiter *waiter = waitq_claim(env, queue);
    spin_drop(held);
    if (waiter)
        wait_wake(env, waiter->co, result);
}

void waitq_wake_all(env_t *env, struct list *queue, spin_t *held, int result)
{
    /* From both ends, so that two cache misses are under way at once. */
    struct run_queue latest = {NULL, &latest.first};
    while (!result && queue->first && waiter_wake_plainly(env, queue, waiter_of(queue->first)) &&
           queue->first) {
        struct waiter *last = waiter_of(queue->first->prev);
        if (waiter_end_plainly(env, queue, last)) {
            routine_set_state(last->co, ROUTINE_RUNNABLE);
            queue_push_front(&latest, last->co);
        }
    }
    struct woken woken = {0};
    waitq_claim_all(env, queue, &woken);
    spin_drop(held);
    woken_wake(env, &woken, result);
    if (latest.first)
        queue_append(&env->runnable, &latest);
}

void sched_withdraw(env_t *env, routine_t *co)
{
    if (co->state == ROUTINE_PARKED)
        wait_interrupt(env, co, ETIMEDOUT);
    /* Another thread has claimed it, and its wake is on the way. */
    for (unsigned tries = 0; co->state == ROUTINE_PARKED; spin_pause(&tries))
        inbox_read(env);
    if (co->state == ROUTINE_RUNNABLE) {
        queue_remove(&env->runnable, co);
        routine_set_state(co, ROUTINE_SUSPENDED);
    }
}

void sched_forget(routine_t *co)
{
    struct wait *wait = co->wait;
    if (!wait)
        return;
    while (unlikely(wait->cleanup))
        cleanup_run(co);
    if (wait->timer && wait->timer != spare_timer(co))
        pool_free(wait->timer, sizeof *wait->timer);
    if (unlikely(wait->scratch))
        pool_free(wait->scratch, wait->scratch_size);
    if (unlikely(co->flags & ROUTINE_SHARED))
        pool_free(wait, sizeof *wait);
    co->wait = NULL;
}

/* A thread that was left behind may have been changing the queue, so only `next` is trusted. */
static void queue_keep_only(struct list *queue, const env_t *survivor)
{
    if (!queue)
        return;
    struct list all = *queue;
    queue->first = NULL;
    list_for_each(link, &all) {
        if (waiter_of(link)->co->env == survivor)
            list_push(queue, link);
        else
            waiter_of(link)->queue = NULL;
    }
}

/* Its timer stays, in a wheel that nobody will look at again. */
static void stranded_withdraw(routine_t *co, void *survivor)
{
    struct wait *wait = co->wait;
    if (co->env == survivor || !wait)
        return;
    wait->claim = WAIT_CLAIMED;
    queue_keep_only(wait->own.queue, survivor);
    for (size_t i = 0; i < wait->other_count; i++)
        queue_keep_only(wait->others[i].queue, survivor);
    wait->other_count = 0;
    wait->own.queue = NULL;
    if (co->state == ROUTINE_PARKED)
        routine_set_state(co, ROUTINE_SUSPENDED);
}

void wait_after_fork(env_t *survivor)
{
    bool others = false;
    for (env_t *env = env_list(); env; env = env->post.next) {
        env->post.asleep = ENV_AWAKE;
        env->post.nudgers = 0;
        others |= env != survivor && env->post.in_use;
    }
    if (survivor)
        survivor->source = NULL;
    if (others)
        table_for_each(NULL, stranded_withdraw, survivor);
}
