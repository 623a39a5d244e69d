#include "core/task.h"

#include "base/log.h"
#include "core/share.h"
#include "core/specific.h"
#include "core/wait.h"

#include <errno.h>

#define STARVED_LIMIT SECOND

INLINE void task_set_up(routine_t *co, co_task_t *id, pfn_co_routine_t fn, void *arg)
{
    co->flags |= ROUTINE_TASK;
    co->hooks = true;
    co->detached = id ? TASK_JOINABLE : TASK_ANONYMOUS;
    co->fn = fn;
    co->arg = arg;
    routine_set_state(co, ROUTINE_RUNNABLE);
    if (id)
        *id = routine_id(co);
}

int task_new(env_t *env, env_t *home, co_task_t *id, const stCoRoutineAttr_t *attr,
             pfn_co_routine_t fn, void *arg, routine_t **out)
{
    int error = likely(fn) ? routine_new(env, home, attr, TASK_SIZE_CLASS, out) : EINVAL;
    if (likely(!error))
        task_set_up(*out, id, fn, arg);
    return error;
}

routine_t *task_adopt(env_t *env, void *wait_storage, void *arg)
{
    routine_t *co;
    if (routine_new(env, env, NULL, 0, &co))
        return NULL;
    task_set_up(co, NULL, NULL, arg);
    wait_set_up(co, wait_storage);
    co->started = true;
    env->started++;
    return co;
}

static NOINLINE int spawn_slow(co_task_t *id, const stCoRoutineAttr_t *attr, pfn_co_routine_t fn,
                               void *arg)
{
    env_t *env = env_get();
    if (unlikely(!env))
        return ENOMEM;
    if (env->sched.source)
        return env->sched.source->spawn(env, id, attr, fn, arg);
    routine_t *co;
    int error = task_new(env, env, id, attr, fn, arg, &co);
    if (likely(!error))
        queue_push(&env->sched.runnable, co);
    return error;
}

int co_spawn(co_task_t *id, const stCoRoutineAttr_t *attr, void *(*fn)(void *), void *arg)
{
    env_t *env = env_peek();
    if (unlikely(attr) || unlikely(!fn) || unlikely(!env) || unlikely(env->sched.source) ||
        unlikely(!env->spares.first))
        return spawn_slow(id, attr, fn, arg);
    routine_t *co = routine_new_fast(env, env, TASK_SIZE_CLASS);
    task_set_up(co, id, fn, arg);
    queue_push(&env->sched.runnable, co);
    return 0;
}

/* Releases the lock. */
static void task_free(env_t *env, routine_t *co)
{
    table_retire(co);
    task_unlock(co);
    table_recycle(env, co);
}

static void task_tell_joiner(env_t *env, routine_t *co, int error)
{
    spin_take(&co->joiner.lock.spin);
    if (co->detached) {
        task_free(env, co);
        return;
    }
    co->ctx.result = error;
    routine_set_state(co, ROUTINE_DONE);
    struct waiter *joiner = waitq_claim(env, &co->joiner.waiters);
    task_unlock(co);
    if (joiner)
        wait_wake(env, joiner->co, 0);
}

/* Of a task that has been stripped. */
INLINE void task_conclude(env_t *env, routine_t *co, int error)
{
    store_release(&env->sched.tasks_ended, env->sched.tasks_ended + 1);
    if (likely(load_relaxed(&co->detached) == TASK_ANONYMOUS))
        table_free(env, co);
    else
        task_tell_joiner(env, co, error);
}

void task_finish(env_t *env, routine_t *co, int error)
{
    routine_strip(env, co);
    task_conclude(env, co, error);
}

void task_leave_behind(env_t *env, routine_t *co)
{
    if (co->flags & ROUTINE_SHARED && co->share->occupant == co)
        co->share->occupant = NULL;
    co->wait = NULL;
    co->saved = NULL;
    co->extra = NULL;
#ifdef UNDER_TSAN
    co->fiber = NULL;
#endif
    routine_spend_token(co);
    task_tell_joiner(env, co, EOWNERDEAD);
}

static routine_t *task_end(routine_t *co, void *result)
{
    if (unlikely(co->extra))
        extra_clear_keys(co);
    co->arg = result;
    env_t *env = co->env;
    routine_t *next = co->resumer;
    if (unlikely(co->flags & ROUTINE_SHARED)) {
        /* Once it is seen to be done, another thread may free the stack that it runs on. */
        share_vacate(co);
        co->next = env->sched.deferred;
        env->sched.deferred = co;
        next = next ? next : env->sched.driver;
    } else {
        /* A signal handler or listener must not touch it once another thread can reuse it. */
        env->current = env->main;
        if (routine_is_plain(env, co) && wait_holds_nothing(co))
            routine_strip_fast(env, co);
        else
            routine_strip(env, co);
        task_conclude(env, co, 0);
    }
    if (likely(!next) && unlikely(!(next = sched_pick_fast(env))))
        next = sched_pick(env);
    return next;
}

void task_main(void *co)
{
    switch_run(co, task_end, true);
}

bool task_start(env_t *env, routine_t *co)
{
    if (likely(task_start_fast(env, co)) || routine_start(env, co, task_main))
        return true;
    if (!env->sched.starved.first)
        env->sched.starved_since = clock_now();
    routine_set_state(co, ROUTINE_STARVED);
    queue_push(&env->sched.starved, co);
    return false;
}

void task_feed_starved(env_t *env, int64_t now)
{
    while (env->sched.starved.first && routine_start(env, env->sched.starved.first, task_main)) {
        sched_ready(env, queue_pop(&env->sched.starved));
        env->sched.starved_since = now;
    }
    if (now - env->sched.starved_since < STARVED_LIMIT)
        return;
    size_t count = 0;
    for (; env->sched.starved.first; count++)
        task_finish(env, queue_pop(&env->sched.starved), ENOMEM);
    log_line("out of memory: %zu tasks got no stack, and ended without running", count);
}

void sched_end_task(env_t *env, routine_t *co)
{
    task_finish(env, co, EOWNERDEAD);
}

inline routine_t *task_lock(co_task_t id)
{
    routine_t *co = table_at((uint32_t)id);
    /* The first test keeps us from the lock of a slot whose page has been given back. */
    if (unlikely(!co || !routine_has_id(co, id)))
        return NULL;
    spin_take(&co->joiner.lock.spin);
    if (likely(routine_has_id(co, id) && co->flags & ROUTINE_TASK))
        return co;
    task_unlock(co);
    return NULL;
}

/* Locks a task that the caller may join or detach. */
INLINE int task_lock_unclaimed(co_task_t id, const routine_t *self, routine_t **out)
{
    routine_t *co = *out = task_lock(id);
    if (unlikely(!co))
        return ESRCH;
    bool claimed =
        co->detached || (co->joiner.waiters.first && waitq_peek(&co->joiner.waiters, NULL));
    if (likely(co != self && !claimed))
        return 0;
    task_unlock(co);
    return co == self ? EDEADLK : EINVAL;
}

int co_join_timed(co_task_t id, void **result, co_time_t timeout)
{
    env_t *env = env_get();
    if (unlikely(!env))
        return ENOMEM;
    routine_t *self = env->current, *co;
    int error = task_lock_unclaimed(id, self, &co);
    if (!error && load_relaxed(&co->state) != ROUTINE_DONE) {
        error = wait_on(env, &co->joiner.waiters, &co->joiner.lock.spin, "join",
                        deadline_after(timeout), NULL);
        if (!error)
            error = task_lock_unclaimed(id, self, &co);
    }
    if (unlikely(error))
        return error;
    error = co->ctx.result;
    if (result && !error)
        *result = co->arg;
    task_free(self->env, co);
    return error;
}

int co_join(co_task_t id, void **result)
{
    return co_join_timed(id, result, CO_FOREVER);
}

int co_detach(co_task_t id)
{
    routine_t *co;
    int error = task_lock_unclaimed(id, NULL, &co);
    if (error)
        return error;
    store_relaxed(&co->detached, TASK_DETACHED);
    if (load_relaxed(&co->state) == ROUTINE_DONE)
        task_free(env_peek(), co);
    else
        task_unlock(co);
    return 0;
}

uint64_t task_reveal_id(routine_t *co)
{
    if (load_relaxed(&co->detached) == TASK_ANONYMOUS)
        store_relaxed(&co->detached, TASK_DETACHED);
    return routine_id(co);
}

co_task_t co_task_self(void)
{
    routine_t *co = routine_peek();
    return co && co->flags & ROUTINE_TASK ? task_reveal_id(co) : 0;
}
