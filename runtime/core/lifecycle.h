/* The steps of a coroutine's life. The inline ones make no call, so that their callers' usual paths
 * save no register; the others, in co_routine.c, deal with every case. */
#ifndef CORE_LIFECYCLE_H
#define CORE_LIFECYCLE_H

#include "core/table.h"

#define DEFAULT_SIZE_CLASS stack_size_class(STACK_DEFAULT)
#define TASK_SIZE_CLASS stack_size_class(STACK_TASK_DEFAULT)

/* A coroutine of `home` with the default attributes, and no stack yet. There must be a spare. */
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

/* Whether a coroutine with a plain private stack can have a cached one as it is. */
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

/* After routine_stack_is_ready. */
INLINE void routine_start_fast(env_t *env, routine_t *co, unsigned size_class,
                               void (*entry)(void *))
{
    routine_start_on(env, co, co->stack = stack_cache_pop(&env->stacks, size_class), entry);
}

/* Gives it a private stack if it needs one, and points it at `entry`. False if there is none. */
bool routine_start(env_t *env, routine_t *co, void (*entry)(void *));

/* Whether routine_strip_fast will do, for one that has started and whose wait holds nothing. */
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

/* Frees all that it has but its slot. It may still be running, if it then leaves at once. */
void routine_strip(env_t *env, routine_t *co);

#endif
