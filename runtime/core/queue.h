/* A run queue holds the coroutines that wait for their turn. Only the env's own thread touches it,
 * so it has no lock. */
#ifndef CORE_QUEUE_H
#define CORE_QUEUE_H

#include "core/routine.h"

/* A worker's loop finds tasks here beyond its run queue, and puts here those that others may take.
 */
struct run_source {
    routine_t *(*take)(env_t *env);
    /* Moves tasks of each kind to the run queue, so that those already there cannot starve it. */
    void (*admit)(env_t *env);
    /* Returns false if the task must stay in this run queue. */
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

/* Fetches what the coroutine will touch on its way from this wait to the next. */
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

INLINE void queue_remove(struct run_queue *queue, routine_t *co)
{
    if (queue->first == co) {
        queue_pop(queue);
        return;
    }
    *co->to_here = co->next;
    if (co->next)
        co->next->to_here = co->to_here;
    else
        queue->end = co->to_here;
}

/* Makes `co`, which is not running, runnable where any worker may take it if it can. */
void sched_ready_movable(env_t *env, routine_t *co);

INLINE void sched_ready(env_t *env, routine_t *co)
{
    routine_set_state(co, ROUTINE_RUNNABLE);
    queue_push(&env->sched.runnable, co);
}

#endif
