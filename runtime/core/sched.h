/* The scheduler chooses who runs next, and starts and ends tasks on the way. Only an env's own
 * thread calls it, so it takes no lock. */
#ifndef CORE_SCHED_H
#define CORE_SCHED_H

#include "core/lifecycle.h"
#include "core/queue.h"
#include "core/switch.h"

/* These bound a round's budget of switches. */
enum { ROUND_MIN = 2, ROUND_MAX = 128 };
/* While a timer or a descriptor may need the loop, a round looks at the clock at least this often.
 */
enum { STRIDE_MAX = 8 };
/* A round should take no longer than this. */
#define ROUND_TIME (200 * MICROSECOND)

/* Gives the round its `round_size` switches. */
void round_grant(env_t *env);

/* Has the round look at the clock between its switches from now on. Its size was chosen for the
 * coroutines that ran before, and the next ones may be far slower. */
INLINE void round_watch_clock(env_t *env)
{
    if (unlikely(env->sched.budget > STRIDE_MAX)) {
        env->sched.reserve += env->sched.budget - 1;
        env->sched.budget = 1;
    }
}

/* Has the next switch go to the loop. */
INLINE void round_end(env_t *env)
{
    env->sched.budget = env->sched.reserve = 0;
}

/* Every task begins here. */
void task_main(void *co);

/* Gives a task a cached stack, if that needs no call. */
INLINE bool task_start_fast(env_t *env, routine_t *co)
{
    if (unlikely(co->flags & (ROUTINE_MAIN | ROUTINE_SHARED | ROUTINE_MEASURED)) ||
        !routine_stack_is_ready(env, co->size_class))
        return false;
    routine_start_fast(env, co, co->size_class, task_main);
    return true;
}

/* Tries again to give stacks to the tasks that got none, and fails them after a second. */
void task_feed_starved(env_t *env, int64_t now);

/* Takes the first of the run queue. In a crowd, each step fetches a stack and the coroutine after.
 */
INLINE routine_t *sched_pop(env_t *env)
{
    routine_t *co = queue_pop(&env->sched.runnable);
    if (env->crowded && co->next && co->next->next) {
        routine_prefetch(co->next->next);
        routine_prefetch_stack(co->next);
    }
    return co;
}

INLINE routine_t *sched_choose(env_t *env, routine_t *co)
{
    env->sched.budget--;
    co->resumer = NULL;
    routine_set_state(co, ROUTINE_RUNNING);
    return co;
}

/* Does what sched_pick does if that needs no call, and otherwise returns NULL. */
INLINE routine_t *sched_pick_fast(env_t *env)
{
    routine_t *co = env->sched.runnable.first;
    if (unlikely(!co) || unlikely(env->sched.budget <= 0) ||
        (!co->started && !task_start_fast(env, co)))
        return NULL;
    return sched_choose(env, sched_pop(env));
}

/* Returns the next coroutine of this round, or the driver when the round is over. */
routine_t *sched_pick(env_t *env);
int sched_switch_slow(env_t *env, routine_t *co);

/* Leaves `co` for its resumer; or if the loop chose it, straight for the next runnable one. */
INLINE int sched_switch(env_t *env, routine_t *co, routine_t *resumer)
{
    routine_t *next = resumer;
    if (likely(!next)) {
        next = env->sched.runnable.first;
        if (unlikely(!next) || unlikely(!next->started) || unlikely(env->sched.budget <= 0) ||
            unlikely(env->crowded))
            return sched_switch_slow(env, co);
        sched_choose(env, queue_pop(&env->sched.runnable));
    }
    return switch_to(env, co, next);
}

#endif
