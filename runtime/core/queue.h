/* The run queue, and the choice of who runs next. Only an env's own thread touches its queue. */
#ifndef CORE_QUEUE_H
#define CORE_QUEUE_H

#include "core/switch.h"
#include "core/task.h"

/* The bounds of a round's budget of switches. */
enum { ROUND_MIN = 2, ROUND_MAX = 128 };
/* The most switches between looks at the clock, while a timer or a descriptor may need the loop. */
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

/* Where a worker's loop finds tasks beyond its run queue, and puts those that others may take. */
struct run_source {
    routine_t *(*take)(env_t *env);
    /* Moves tasks of each kind to the run queue, so that those already there cannot starve it. */
    void (*admit)(env_t *env);
    /* False if the task must stay in this run queue. */
    bool (*offer)(env_t *env, routine_t *co);
    int (*spawn)(env_t *env, co_task_t *task, const stCoRoutineAttr_t *attr, pfn_co_routine_t fn,
                 void *arg);
};

INLINE void queue_push(struct run_queue *queue, routine_t *co)
{
    co->next = NULL;
    co->to_here = queue->end;
    *queue->end = co;
    queue->end = &co->next;
}

INLINE void queue_push_front(struct run_queue *queue, routine_t *co)
{
    co->next = queue->first;
    *(co->next ? &co->next->to_here : &queue->end) = &co->next;
    queue->first = co;
}

/* `more` must not be empty. */
INLINE void queue_append(struct run_queue *queue, const struct run_queue *more)
{
    more->first->to_here = queue->end;
    *queue->end = more->first;
    queue->end = more->end;
}

INLINE void routine_prefetch(const routine_t *co)
{
    for (size_t offset = 0; offset < sizeof *co; offset += 64)
        __builtin_prefetch((const char *)co + offset);
}

/* What it will touch on its way from this wait to the next. */
INLINE void routine_prefetch_stack(const routine_t *co)
{
    if (!co->started)
        return;
    if (co->wait) {
        __builtin_prefetch(co->wait);
        __builtin_prefetch((const char *)co->wait + 64);
    }
    __builtin_prefetch(co->ctx.sp - 64);
    __builtin_prefetch(co->ctx.sp);
    __builtin_prefetch(co->ctx.sp + 64);
    __builtin_prefetch(co->ctx.sp + 128);
    __builtin_prefetch(co->ctx.sp + 192);
}

INLINE routine_t *queue_pop(struct run_queue *queue)
{
    routine_t *co = queue->first;
    queue->first = co->next;
    if (likely(!co->next))
        queue->end = &queue->first;
    return co;
}

void queue_remove(struct run_queue *queue, routine_t *co);

/* Makes `co`, which is not running, runnable where any worker may take it if it can. */
void sched_ready_movable(env_t *env, routine_t *co);

INLINE void sched_ready(env_t *env, routine_t *co)
{
    routine_set_state(co, ROUTINE_RUNNABLE);
    queue_push(&env->sched.runnable, co);
}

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

/* sched_pick if that needs no call, otherwise NULL. */
INLINE routine_t *sched_pick_fast(env_t *env)
{
    routine_t *co = env->sched.runnable.first;
    if (unlikely(!co) || unlikely(env->sched.budget <= 0) ||
        (!co->started && !task_start_fast(env, co)))
        return NULL;
    return sched_choose(env, sched_pop(env));
}

/* The next coroutine of this round, or the driver when the round is over. */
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
