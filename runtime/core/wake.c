/* This file ends waits: it has the waker's side of core/wait.h. Nothing here switches. */
#include "base/pool.h"
#include "core/wait.h"

void sched_ready_movable(env_t *env, routine_t *co)
{
    routine_set_state(co, ROUTINE_RUNNABLE);
    bool held = co->wait && co->wait->pins;
    if (held || !env->sched.source || !env->sched.source->offer(env, co))
        queue_push(&env->sched.runnable, co);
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
    env->sched.parked--;
    if (unlikely(co->flags & ROUTINE_MOVABLE))
        sched_ready_movable(env, co);
    else
        sched_ready(env, co);
    env_nudge_own(env);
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

/* Timers expire in batches, so that the cache misses of a large crowd overlap. */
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
            bool cancelled = unlikely(alert_error(batch[i]) == ECANCELED);
            wait_interrupt(env, batch[i], cancelled ? ECANCELED : ETIMEDOUT);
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
    /* This works from both ends, so that two cache misses are under way at once. */
    struct run_queue latest = {NULL, &latest.first};
    while (!result && queue->first && waiter_wake_fast(env, queue, waiter_of(queue->first)) &&
           queue->first) {
        struct waiter *last = waiter_of(queue->first->prev);
        if (waiter_end_fast(env, queue, last)) {
            routine_set_state(last->co, ROUTINE_RUNNABLE);
            queue_push_front(&latest, last->co);
        }
    }
    struct woken woken = {0};
    waitq_claim_all(env, queue, &woken);
    spin_drop(held);
    woken_wake(env, &woken, result);
    if (latest.first)
        queue_append(&env->sched.runnable, &latest);
}

void wait_forget(routine_t *co)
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

void cleanup_free(struct wait *wait, struct cleanup *cleanup)
{
    if (cleanup != &wait->first_cleanups[1])
        pool_free(cleanup, sizeof *cleanup);
}
