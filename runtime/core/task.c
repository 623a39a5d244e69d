#include "core/task.h"

#include "core/wait.h"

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
    if (unlikely(error))
        return error;
    task_set_up(*out, id, fn, arg);
    if (home == env)
        env_nudge_own(env);
    return 0;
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
    if (unlikely(attr) || unlikely(!fn) || unlikely(!env) || unlikely(env->spawns_slowly) ||
        unlikely(!env->spares.first))
        return spawn_slow(id, attr, fn, arg);
    routine_t *co = routine_new_fast(env, env, TASK_SIZE_CLASS);
    task_set_up(co, id, fn, arg);
    queue_push(&env->sched.runnable, co);
    return 0;
}

/* Takes the lock of the task's `joiner`, if the caller may join or detach the task. */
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
