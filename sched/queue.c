#include "sched/queue.h"

#include "sched/task.h"
#include "sched/wait.h"

void queue_remove(struct run_queue *queue, routine_t *co)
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

void sched_ready_movable(env_t *env, routine_t *co)
{
    routine_set_state(co, ROUTINE_RUNNABLE);
    bool held = co->wait && co->wait->pins;
    if (held || !env->source || !env->source->offer(env, co))
        queue_push(&env->runnable, co);
}

routine_t *sched_pick(env_t *env)
{
    while (env->budget > 0) {
        routine_t *co = NULL;
        if (env->runnable.first) {
            co = queue_pop(&env->runnable);
            /* Each step fetches a stack, and the coroutine after it. */
            if (env->crowded && co->next && co->next->next) {
                routine_prefetch(co->next->next);
                routine_prefetch_stack(co->next);
            }
        } else if (env->source) {
            co = env->source->take(env);
        }
        if (!co)
            break;
        env->budget--;
        bool is_main = co->flags & ROUTINE_MAIN;
        if (!co->started && !is_main && !task_start(env, co))
            continue;
        co->resumer = NULL;
        routine_set_state(co, ROUTINE_RUNNING);
        /* The main coroutine waits by driving the loop, and sees its state when it is back. */
        return is_main ? env->driver : co;
    }
    return env->driver;
}

int sched_switch_slow(env_t *env, routine_t *co)
{
    return switch_to(env, co, sched_pick(env));
}
