/* These are the steps of a coroutine's life. The inline ones make no call, so that their callers'
 * usual paths save no register. core/lifecycle.c builds the general steps from them. */
#ifndef CORE_LIFECYCLE_H
#define CORE_LIFECYCLE_H

#include "core/table.h"

#define DEFAULT_SIZE_CLASS stack_size_class(STACK_DEFAULT)
#define TASK_SIZE_CLASS stack_size_class(STACK_TASK_DEFAULT)

/* Returns a coroutine of `home` with the default attributes and no stack. The env must have a
 * spare. */
INLINE routine_t *routine_new_fast(env_t *env, env_t *home, unsigned size_class)
{
    routine_t *co = table_take(env, home);
    co->size_class = size_class;
    coctx_inherit(&co->ctx);
    return co;
}

/* Checks the attributes and makes a coroutine that has no private stack yet. `size_class` is for
 * when they name no size. */
int routine_new(env_t *env, env_t *home, const stCoRoutineAttr_t *attr, unsigned size_class,
                routine_t **out);

/* Returns whether a coroutine with a plain private stack can have a cached one as it is. */
INLINE bool routine_stack_is_ready(const env_t *env, unsigned size_class)
{
    return likely(!env->instrumented) && likely(env->stacks.shelf[size_class].recent);
}

INLINE void routine_start_on(env_t *env, routine_t *co, struct stack *stack, void (*entry)(void *))
{
    coctx_prepare(&co->ctx, stack, entry, co);
    co->started = true;
    env->started++;
}

/* Starts it on a cached stack. routine_stack_is_ready must be true. */
INLINE void routine_start_fast(env_t *env, routine_t *co, unsigned size_class,
                               void (*entry)(void *))
{
    routine_start_on(env, co, co->stack = stack_cache_pop(&env->stacks, size_class), entry);
}

/* Returns the coroutine's stack, which it first gets if it has none; or NULL. */
struct stack *routine_obtain_stack(env_t *env, routine_t *co);

/* Gives the coroutine a private stack if it needs one, and points it at `entry`. Returns false if
 * there is no stack. */
bool routine_start(env_t *env, routine_t *co, void (*entry)(void *));

/* Returns whether routine_strip_fast will do, for one that has started and whose wait holds
 * nothing. */
INLINE bool routine_is_plain(const env_t *env, const routine_t *co)
{
    return likely(!co->extra) && likely(!(co->flags & ROUTINE_SLOW_SWITCH)) &&
           likely(!env->instrumented) && likely(env->stacks.bytes <= STACK_CACHE_WITHOUT_LOOP);
}

INLINE void routine_strip_fast(env_t *env, routine_t *co)
{
    env->started--;
    routine_spend_token(co);
    co->wait = NULL;
    stack_cache_put(&env->stacks, co->stack, co->size_class);
}

/* Cancels the coroutine's scopes, if any, and leaves them its private stack. It follows
 * wait_forget. With `needs_stack` it gets another, or keeps that one if there is none. */
void routine_abandon_scopes(env_t *env, routine_t *co, bool needs_stack);

/* Frees all that the coroutine has but its slot. It may still be running, if it then leaves at
 * once. */
void routine_strip(env_t *env, routine_t *co);

/* Strips a coroutine that is not a task, and frees its slot. */
void routine_free(env_t *env, routine_t *co);

/* Ends the wait of a parked coroutine as a timeout would, and takes it off the run queue. */
void routine_withdraw(env_t *env, routine_t *co);

INLINE void task_unlock(routine_t *co)
{
    spin_drop(&co->joiner.lock.spin);
}

/* Returns the task with this id, with the lock of its `joiner` held; or NULL. */
INLINE routine_t *task_lock(co_task_t id)
{
    routine_t *co = table_at((uint32_t)id);
    /* The first test keeps us from the lock of a slot whose page has been given back. */
    if (unlikely(!co || !routine_has_id(co, id)))
        return NULL;
    spin_take(&co->joiner.lock.spin);
    if (likely(routine_has_id(co, id) && co->flags & (ROUTINE_TASK | ROUTINE_THREAD)))
        return co;
    task_unlock(co);
    return NULL;
}

/* Frees a task's slot. The caller holds the lock of its `joiner`, and this releases it. */
INLINE void task_free(env_t *env, routine_t *co)
{
    table_retire(co);
    task_unlock(co);
    table_recycle(env, co);
}

/* Takes the lock of the task's `joiner`, and wakes the joiner or frees a detached task. */
void task_tell_joiner(env_t *env, routine_t *co, int error);

/* Ends a task after routine_strip. */
INLINE void task_conclude(env_t *env, routine_t *co, int error)
{
    store_release(&env->sched.tasks_ended, env->sched.tasks_ended + 1);
    if (likely(load_relaxed(&co->detached) == TASK_ANONYMOUS))
        table_free(env, co);
    else
        task_tell_joiner(env, co, error);
}

/* Frees what the task has, and tells its joiner `error`. */
void task_finish(env_t *env, routine_t *co, int error);

/* The child of a fork calls this. It tells the task's joiner EOWNERDEAD, and frees nothing that the
 * task has. `env` is the caller's, and may be NULL. */
void task_leave_behind(env_t *env, routine_t *co);

#endif
