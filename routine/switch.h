/* Passing the thread from one coroutine to another, with all that is each one's own. */
#ifndef ROUTINE_SWITCH_H
#define ROUTINE_SWITCH_H

#include "routine/routine.h"

int switch_slow(env_t *env, routine_t *from, routine_t *to);

INLINE void switch_note(env_t *env, routine_t *to)
{
    *env->errno_at = to->ctx.error;
    env->current = to;
    counter_add(&env->switches, 1);
    to->switches++;
}

/* Returns from->ctx.result when `from` next runs. Make it a tail call where speed matters. */
INLINE int switch_to(env_t *env, routine_t *from, routine_t *to)
{
    const struct exception_state *exceptions = env->exceptions;
    if (unlikely(to->flags & env->slow_flags) ||
        unlikely((uintptr_t)exceptions->caught | exceptions->uncaught))
        return switch_slow(env, from, to);
    from->ctx.error = *env->errno_at;
    switch_note(env, to);
    return coctx_swap(&from->ctx, &to->ctx);
}

void switch_leave_slow(env_t *env, routine_t *to);

/* Leaves a coroutine that has ended, and touches nothing of it: it may already be reused. */
INLINE void switch_leave(env_t *env, routine_t *to)
{
    if (unlikely(to->flags & env->slow_flags))
        switch_leave_slow(env, to);
    switch_note(env, to);
    coctx_jump(&to->ctx);
    __builtin_unreachable();
}

void switch_arrive_watched(routine_t *co);
void switch_tell(env_t *env, co_event_t event, routine_t *co, void *detail);

/* Runs a new coroutine's function. */
INLINE void *switch_run(routine_t *co)
{
    if (unlikely(co->env->watched))
        switch_arrive_watched(co);
    void *result = co->fn(co->arg);
    if (unlikely(co->env->listener))
        switch_tell(co->env, CO_EVENT_FINISH, co, result);
    return result;
}

/* Tells the debugging tools that a coroutine will never run again. */
void switch_forget(env_t *env, routine_t *co);

void switch_begin(env_t *env);
void switch_end(env_t *env);

#endif
