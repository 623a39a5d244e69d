/* This is the one way to block. A coroutine lists its reasons to wake and parks once.
 *
 *     wait_begin      applies cancellation and deadlines, and arms the timer
 *     wait_enlist     joins a queue, under that queue's lock; any number of times
 *     wait_park       returns the result of the reason that won
 *
 * A reason wins by claiming the wait, which succeeds once. The claimer then calls wait_wake, with
 * no lock held. Whatever thread that is, the coroutine's own thread withdraws the other reasons and
 * makes it runnable: a claim from elsewhere travels through the inbox, which is read only by the
 * loop. So a wake cannot overtake the switch away, and nothing need run after the switch back. */
#ifndef CORE_WAIT_H
#define CORE_WAIT_H

#include "base/clock.h"
#include "core/env.h"
#include "core/inbox.h"
#include "core/reentry.h"
#include "core/sched.h"
#include "core/task.h"

#include <errno.h>

/* A waiter is a place in a queue, and `lock` guards it while it is there. It is never on a shared
 * stack. */
struct waiter {
    struct link link;
    struct list *queue; /* This is NULL for the waiter that won. */
    struct lock *lock;  /* One lock may guard several queues. */
    routine_t *co;
    void *data; /* This belongs to the primitive that owns the queue. */
};

/* Nothing but its own thread can end a wait that is ON_NOTHING. */
enum wait_claim { WAIT_CLAIMED, WAIT_ON_NOTHING, WAIT_ON_ONE, WAIT_ON_MANY };

/* A clean-up undoes what a call holds, if the coroutine is released before that call returns. */
typedef void cleanup_fn(routine_t *co, void *arg);
struct cleanup {
    cleanup_fn *fn;
    void *arg;
    struct cleanup *outer;
    bool is_local; /* `fn` changes nothing outside this process, so the child of a fork runs it. */
};

/* A coroutine's wait state is in its wait storage. With a shared stack it is in the pool. */
struct wait {
    struct waiter own;
    const char *what;
    uint8_t claim;
    bool plain; /* `own` is the wait's only reason. */
    bool timed;
    /* Cancellation or the deadline has refused so many waits: see refusal_pause. */
    uint8_t refusals;
    int fd; /* Only diagnostics read this. */

    /* The second cache line has all else that must be set up or looked at in the end. */
    struct timer *timer; /* It is in the pool, so that the wheel need not touch a page for each. */
    void *scratch;
    unsigned other_count;
    unsigned pins; /* So many things keep a movable task on this thread. */
    struct waiter *others;
    int64_t parked_at;                /* The round in which it parked began then. */
    struct cleanup *cleanup;          /* This is the innermost, or NULL. */
    struct cleanup first_cleanups[2]; /* Deeper ones are in the pool. */

    size_t scratch_size;
    int64_t deadline; /* co_set_deadline sets this, and ALERT_DEADLINE with it. */
};

INLINE struct wait *wait_set_up(routine_t *co, void *memory)
{
    struct wait *wait = memory;
    wait->own.co = co;
    wait->parked_at = 0;
    wait->own.queue = NULL;
    wait->claim = WAIT_CLAIMED;
    wait->plain = true;
    wait->timed = false;
    wait->refusals = 0;
    wait->fd = -1;
    wait->other_count = wait->pins = 0;
    wait->scratch = wait->timer = NULL;
    wait->cleanup = NULL;
    return co->wait = wait;
}

/* Wait storage has room for a spare timer, so that a server can sleep through a shortage of memory.
 */
INLINE struct timer *spare_timer(const routine_t *co)
{
    return co->flags & ROUTINE_SHARED ? NULL : (struct timer *)(co->wait + 1);
}

/* Runs the clean-ups of a coroutine that will never run again, and frees its wait state. */
void wait_forget(routine_t *co);

/* Returns whether wait_forget would have nothing to undo or free, on a private stack. */
INLINE bool wait_holds_nothing(const routine_t *co)
{
    const struct wait *wait = co->wait;
    return !wait ||
           likely(!((uintptr_t)wait->timer | (uintptr_t)wait->scratch | (uintptr_t)wait->cleanup));
}

/* Returns the coroutine's wait state, or NULL if memory has run out. */
struct wait *wait_of(routine_t *co);

/* Returns a record for cleanup_push, or NULL if memory has run out. */
struct cleanup *cleanup_new(routine_t *co);
void cleanup_free(struct wait *wait, struct cleanup *cleanup);

/* Has fn(co, arg) called, innermost first, if `co` is released before the matching cleanup_pop.
 * `arg` must not point into the stack of `co`. Returns false if memory has run out, which cannot
 * happen to the first two clean-ups of a coroutine that has its wait state. */
INLINE bool cleanup_push(routine_t *co, cleanup_fn *fn, void *arg)
{
    struct wait *wait = co->wait;
    struct cleanup *cleanup =
        likely(wait) && likely(!wait->cleanup) ? wait->first_cleanups : cleanup_new(co);
    if (unlikely(!cleanup))
        return false;
    *cleanup = (struct cleanup){fn, arg, co->wait->cleanup, false};
    co->wait->cleanup = cleanup;
    return true;
}

/* Removes the innermost clean-up without calling it. */
INLINE void cleanup_pop(routine_t *co)
{
    struct cleanup *cleanup = co->wait->cleanup;
    if (unlikely(co->wait->cleanup = cleanup->outer))
        cleanup_free(co->wait, cleanup);
}

/* Removes the innermost clean-up, and calls it. */
INLINE void cleanup_run(routine_t *co)
{
    struct cleanup cleanup = *co->wait->cleanup;
    cleanup_pop(co);
    cleanup.fn(co, cleanup.arg);
}

INLINE bool cleanup_is_innermost(const routine_t *co, cleanup_fn *fn)
{
    return co->wait && co->wait->cleanup && co->wait->cleanup->fn == fn;
}

/* Returns the argument of the innermost clean-up that calls `fn`, or NULL. */
void *cleanup_find(const routine_t *co, cleanup_fn *fn);

/* Returns memory that is not on a shared stack and is valid until the next call, or NULL. */
void *wait_scratch(routine_t *co, size_t size);

/* Returns 0, ETIMEDOUT, ECANCELED, EINTR or ENOMEM. After 0, call wait_park or wait_retract. It
 * never switches, so the caller may hold a lock. A coroutine that keeps retrying a refused wait is
 * given a short one now and then, whose error comes from wait_park. So no caller need pace its
 * failures. */
int wait_begin(env_t *env, const char *what, int64_t deadline);

/* Returns the error that the coroutine's alerts call for, or 0. */
INLINE int alert_error(const routine_t *co)
{
    unsigned alerts = load_ordered(&co->alerts) & ~(co->shielded ? ALERT_CANCEL : 0);
    return alerts & ALERT_CANCEL ? ECANCELED : alerts & ALERT_SIGNAL ? EINTR : 0;
}

/* Returns the error with which any wait would be refused, or 0. */
int wait_check(const routine_t *co);

/* Does wait_check for a call that gives up before it begins a wait. It may park, as a refused wait
 * may. */
int wait_permit(env_t *env, const char *what);

/* Says that the wait will enlist `waiters`, in place of its own one. */
void wait_on_many(routine_t *co, struct waiter *waiters, size_t count);

INLINE void wait_enlist(struct list *queue, spin_t *held, struct waiter *waiter, void *data)
{
    store_relaxed(&waiter->lock, lock_held_as(held));
    store_relaxed(&waiter->queue, queue);
    waiter->data = data;
    list_push(queue, &waiter->link);
}

/* From here on, a reason can claim the wait. */
INLINE void wait_open(struct wait *wait, const char *what)
{
    wait->what = what;
    store_relaxed(&wait->claim, WAIT_ON_ONE);
}

/* Every wait passes through here before it gives up its thread. */
INLINE void wait_mark_parked(env_t *env, routine_t *co)
{
    /* On some processors a store costs a tenth of a switch, and this one is seldom news. */
    if (unlikely(co->wait->parked_at != env->sched.round_began))
        store_relaxed(&co->wait->parked_at, env->sched.round_began);
    routine_set_state(co, ROUTINE_PARKED);
    env->sched.parked++;
}

/* Parks, and returns the wait's result. It keeps the thread where the caller may not switch: see
 * core/reentry.h. */
int wait_park(env_t *env);
/* Does the same, for a wait that no allocator makes. It saves the look at the stack. */
int wait_park_for_input(env_t *env);
/* Does the same, for a caller who has asked to wait for another coroutine. It always switches. */
int wait_switch(env_t *env);

/* Returns whether this waiter ended a wait on many. */
INLINE bool waiter_won(const struct waiter *waiter)
{
    return waiter->lock && !waiter->queue;
}

/* Ends a wait that was begun, without parking. Returns false if a reason has won: then park. */
bool wait_retract(env_t *env);

/* Waits with no reason but the deadline. */
int wait_until(env_t *env, const char *what, int64_t deadline);

/* Begins a wait and enlists in one queue, whose lock the caller holds as `held` and this releases.
 */
int wait_in(env_t *env, struct list *queue, spin_t *held, const char *what, int64_t deadline,
            void *data);

/* Does wait_in, and then wait_switch. */
int wait_on(env_t *env, struct list *queue, spin_t *held, const char *what, int64_t deadline,
            void *data);

/* Does wait_on, at the front of the queue. It is for a waiter that was woken in vain. */
int wait_on_first(env_t *env, struct list *queue, spin_t *held, const char *what, int64_t deadline,
                  void *data);

/* Returns whether wait_begin would have nothing to do for a wait with no deadline. Then the caller
 * may use wait_on_fast, which takes only the other steps of wait_on. */
INLINE bool wait_is_plain(routine_t *co)
{
    if (unlikely(!co->started) || unlikely(load_relaxed(&co->alerts)))
        return false;
    return likely(co->wait) ||
           (!(co->flags & ROUTINE_SHARED) && wait_set_up(co, co->stack->wait_storage));
}

INLINE int wait_on_fast(env_t *env, struct list *queue, spin_t *held, const char *what, void *data)
{
    routine_t *co = env->current;
    struct wait *wait = co->wait;
    wait_open(wait, what);
    wait_enlist(queue, held, &wait->own, data);
    spin_drop(held);
    wait_mark_parked(env, co);
    return sched_switch(env, co, co->resumer);
}

/* Returns whether co_set_deadline's time, rather than the call's own, explains an ETIMEDOUT. */
bool wait_past_deadline(const routine_t *co);

/* Returns whether a wait's error only says that the call's own time is up. */
INLINE bool wait_timed_out(const routine_t *co, int error)
{
    return error == ETIMEDOUT && !wait_past_deadline(co);
}

/* Lets others run now and then, in a loop of calls that could have waited but did not. */
enum { CALLS_PER_TURN = 64 };
INLINE void wait_be_fair(env_t *env)
{
    if (unlikely(++env->sched.calls_without_wait > CALLS_PER_TURN)) {
        /* Turns vary a little in length. Otherwise a loop that takes and returns a token could
         * hold it whenever its rivals get to look. */
        env->sched.calls_without_wait = (int)((uint32_t)env->switches * 2654435761U >> 30);
        yield_implicitly();
    }
}

/* == The waker's side. `env` is the waker's, and may be NULL. == */

INLINE spin_t *waitq_lock(const env_t *env, struct waitq *queue)
{
    return lock_take(&queue->lock, holder_of(env));
}

INLINE struct waiter *waiter_of(struct link *link)
{
    return container_of(link, struct waiter, link);
}

/* The caller holds the queue's lock. A waiter that loses stays in the queue until its thread
 * withdraws it. */
INLINE bool waiter_claim(const env_t *env, struct waiter *waiter)
{
    uint8_t *claim = &waiter->co->wait->claim;
    /* On its own thread, only this queue's lock could admit a rival, and we hold it. */
    if (likely(waiter->co->env == env && load_relaxed(claim) == WAIT_ON_ONE))
        store_relaxed(claim, WAIT_CLAIMED);
    else if (exchange(claim, WAIT_CLAIMED) == WAIT_CLAIMED)
        return false;
    list_remove(waiter->queue, &waiter->link);
    waiter->queue = NULL;
    return true;
}

/* Claims the oldest waiter that can be claimed, or returns NULL. The caller holds the queue's lock.
 */
INLINE struct waiter *waitq_claim(const env_t *env, struct list *queue)
{
    for (struct link *link = queue->first; link; link = link->next)
        if (likely(waiter_claim(env, waiter_of(link))))
            return waiter_of(link);
    return NULL;
}

/* Returns the oldest waiter that nothing has claimed and that is not `except`'s, or NULL. The
 * caller holds the queue's lock. */
struct waiter *waitq_peek(struct list *queue, const routine_t *except);

/* Withdraws the reasons that lost and makes it runnable, on its own thread. */
void wait_end(env_t *env, routine_t *co);
void wait_wake_slow(env_t *env, routine_t *co);

/* Returns whether ending the wait needs no call: it has one reason, and the coroutine stays here.
 */
INLINE bool wait_ends_fast(const env_t *env, const routine_t *co)
{
    return likely(co->env == env) && likely(co->wait->plain) &&
           likely(!(co->flags & ROUTINE_MOVABLE));
}

INLINE void wait_wake(env_t *env, routine_t *co, int result)
{
    co->ctx.result = result;
    if (!wait_ends_fast(env, co)) {
        wait_wake_slow(env, co);
        return;
    }
    env->sched.parked--;
    sched_ready(env, co);
}

/* Ends the wait with 0, if that needs no other lock and no atomic. The caller holds the queue's
 * lock, and must then make the coroutine runnable. */
INLINE bool waiter_end_fast(env_t *env, struct list *queue, struct waiter *waiter)
{
    routine_t *co = waiter->co;
    struct wait *wait = co->wait;
    if (!wait_ends_fast(env, co))
        return false;
    list_remove(queue, &waiter->link);
    waiter->queue = NULL;
    store_relaxed(&wait->claim, WAIT_CLAIMED);
    co->ctx.result = 0;
    env->sched.parked--;
    return true;
}

INLINE bool waiter_wake_fast(env_t *env, struct list *queue, struct waiter *waiter)
{
    routine_t *co = waiter->co;
    bool ended = waiter_end_fast(env, queue, waiter);
    if (likely(ended))
        sched_ready(env, co);
    return ended;
}

/* A waker gathers claimed coroutines here under a queue's lock, and wakes them once it has released
 * that. */
struct woken {
    routine_t *first, *last;
};

INLINE void woken_add(struct woken *woken, struct waiter *waiter)
{
    routine_t *co = waiter->co;
    co->next = NULL;
    *(woken->first ? &woken->last->next : &woken->first) = co;
    woken->last = co;
}

void waitq_claim_all(const env_t *env, struct list *queue, struct woken *woken);
void woken_wake(env_t *env, struct woken *woken, int result);

/* These release the queue's lock, which the caller holds as `held`, and wake the oldest waiter or
 * all of them. */
void waitq_wake_one(env_t *env, struct list *queue, spin_t *held, int result);
void waitq_wake_all(env_t *env, struct list *queue, spin_t *held, int result);

/* Claims the wait from outside any queue. */
INLINE bool wait_claim(routine_t *co)
{
    return exchange(&co->wait->claim, WAIT_CLAIMED) != WAIT_CLAIMED;
}

/* Ends the wait of one of this thread's parked coroutines, unless another reason has won. */
void wait_interrupt(env_t *env, routine_t *co, int result);
/* Does the same, if an alert calls for it. */
void wait_heed_alerts(env_t *env, routine_t *co);
void wait_expire_timers(env_t *env, int64_t now);

#endif
