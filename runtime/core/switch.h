/* A switch passes the thread from one coroutine to another, with errno and the C++ exception state.
 */
#ifndef CORE_SWITCH_H
#define CORE_SWITCH_H

#include "core/routine.h"

int switch_slow(env_t *env, routine_t *from, routine_t *to);

INLINE void switch_note(env_t *env, routine_t *to)
{
    *env->errno_at = to->ctx.error;
    env->current = to;
    counter_step(&env->switches);
    to->switches++;
}

INLINE bool switch_must_be_slow(const env_t *env)
{
    return unlikely((uintptr_t)env->exceptions->caught | env->exceptions->uncaught) ||
           unlikely(env->instrumented);
}

/* Returns from->ctx.result when `from` next runs. Make it a tail call where speed matters. */
INLINE int switch_to(env_t *env, routine_t *from, routine_t *to)
{
    if (unlikely(to->flags & ROUTINE_SLOW_SWITCH) || switch_must_be_slow(env))
        return switch_slow(env, from, to);
    from->ctx.error = *env->errno_at;
    switch_note(env, to);
    return coctx_swap(&from->ctx, &to->ctx);
}

/* This switch deals with every case. `from` is NULL when the caller has ended. */
int switch_instrumented(env_t *env, routine_t *from, routine_t *to);
void switch_arrive_instrumented(routine_t *co);
void switch_tell(env_t *env, co_event_t event, routine_t *co, void *detail);

/* Runs a new coroutine's function, and leaves for the coroutine that `end` returns. After `end` it
 * touches nothing of the one that has ended, which may already be reused. */
INLINE void switch_run(routine_t *co, routine_t *(*end)(routine_t *, void *))
{
    if (unlikely(co->env->instrumented))
        switch_arrive_instrumented(co);
    void *result = co->fn(co->arg);
    if (unlikely(co->env->switcher.listener))
        switch_tell(co->env, CO_EVENT_FINISH, co, result);
    routine_t *next = end(co, result);
    env_t *env = next->env;
    if (unlikely(next->flags & ROUTINE_SLOW_SWITCH) || unlikely(env->instrumented))
        switch_instrumented(env, NULL, next);
    switch_note(env, next);
    coctx_jump(&next->ctx);
    unreachable();
}

/* Tells the debugging tools that a coroutine will never run again. */
void switch_forget(env_t *env, routine_t *co);

void switch_begin(env_t *env);
void switch_end(env_t *env);

#endif
