#include "core/lifecycle.h"

#include "base/annotate.h"
#include "core/overflow.h"
#include "core/scope.h"
#include "core/share.h"
#include "core/specific.h"
#include "core/wait.h"

enum { KNOWN_FLAGS = CO_MOVABLE | CO_PINNED | CO_QUIET | CO_MEASURE_STACK };

static int attr_apply(env_t *env, routine_t *co, const stCoRoutineAttr_t *attr)
{
    if (attr->stack_size < 0 || attr->stack_size > 1 << STACK_MAX_BITS ||
        attr->flags & ~KNOWN_FLAGS)
        return EINVAL;
    if (attr->stack_size)
        co->size_class = stack_size_class(attr->stack_size);
    if (attr->flags & CO_MEASURE_STACK)
        co->flags |= ROUTINE_MEASURED;
    int error = attr->name ? extra_set_name(co, attr->name) : 0;
    if (!error && attr->share_stack)
        error = overflow_watch(env) ? share_join(attr->share_stack, co) : ENOMEM;
    return error;
}

int routine_new(env_t *env, env_t *home, const stCoRoutineAttr_t *attr, unsigned size_class,
                routine_t **out)
{
    if (unlikely(!env->spares.first) && !table_refill(env))
        return ENOMEM;
    routine_t *co = routine_new_fast(env, home, size_class);
    int error = attr ? attr_apply(env, co, attr) : 0;
    if (unlikely(error))
        routine_free(env, co);
    else
        *out = co;
    return error;
}

struct stack *routine_obtain_stack(env_t *env, routine_t *co)
{
    if (co->flags & ROUTINE_SHARED)
        return co->share->stack;
    /* A cached stack may be the one that a task is just leaving, so it cannot be wiped. */
    struct stack *stack = co->stack;
    if (!stack && !(co->flags & ROUTINE_MEASURED))
        stack = stack_cache_take_any(&env->stacks, co->size_class);
    if (!stack && overflow_watch(env))
        stack = stack_new_or_borrower(co->size_class);
    if (stack && co->flags & ROUTINE_MEASURED)
        stack_clean(stack);
    if (stack && env->instrumented)
        annotate_unpoison(stack->low, (char *)stack - stack->low);
    return co->stack = stack;
}

bool routine_start(env_t *env, routine_t *co, void (*entry)(void *))
{
    struct stack *stack = routine_obtain_stack(env, co);
    if (unlikely(!stack))
        return false;
    if (stack->guard)
        store_relaxed(&co->flags, co->flags | ROUTINE_BORROWS_GUARD);
    routine_start_on(env, co, stack, entry);
    return true;
}

void routine_abandon_scopes(env_t *env, routine_t *co, bool needs_stack)
{
    if (!(co->flags & ROUTINE_MAKER))
        return;
    struct stack *used = NULL;
    if (!(co->flags & ROUTINE_SHARED)) {
        used = co->stack;
        co->stack = NULL;
    }
    if (used && needs_stack) {
        if (!routine_obtain_stack(env, co)) {
            co->stack = used;
            used = NULL;
        }
        co->flags &= ~ROUTINE_BORROWS_GUARD;
        co->flags |= co->stack->guard ? ROUTINE_BORROWS_GUARD : 0;
    }
    maker_abandon(env, co, used);
}

void routine_strip(env_t *env, routine_t *co)
{
    if (unlikely(co->extra))
        extra_clear_keys(co);
    wait_forget(co);
    if (unlikely(env->instrumented))
        switch_forget(env, co);
    if (unlikely(co->extra)) {
        routine_abandon_scopes(env, co, false);
        extra_free(co);
    }
    if (unlikely(env->stacks.bytes > STACK_CACHE_WITHOUT_LOOP) && !env->loop.depth)
        stack_cache_shrink(&env->stacks, STACK_CACHE_WITHOUT_LOOP / 16 * 15);
    if (co->flags & ROUTINE_SHARED)
        share_leave(co);
    else if (co->stack)
        stack_cache_put_any(&env->stacks, co->stack);
    env->started -= co->started;
    routine_spend_token(co);
}

void routine_free(env_t *env, routine_t *co)
{
    routine_strip(env, co);
    table_free(env, co);
}

void routine_withdraw(env_t *env, routine_t *co)
{
    if (co->state == ROUTINE_PARKED)
        wait_interrupt(env, co, ETIMEDOUT);
    /* Another thread has claimed it, and its wake is on the way. */
    for (unsigned tries = 0; co->state == ROUTINE_PARKED; spin_pause(&tries))
        inbox_read(env);
    if (co->state == ROUTINE_RUNNABLE) {
        queue_remove(&env->sched.runnable, co);
        routine_set_state(co, ROUTINE_SUSPENDED);
    }
}

void task_tell_joiner(env_t *env, routine_t *co, int error)
{
    if (unlikely(load_relaxed(&co->detached) == TASK_MEMBER))
        member_end(env, co, error);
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
    co->flags &= ~ROUTINE_MAKER;
#ifdef UNDER_TSAN
    co->fiber = NULL;
#endif
    routine_spend_token(co);
    task_tell_joiner(env, co, EOWNERDEAD);
}
