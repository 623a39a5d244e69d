#include "core/queue.h"

#include "core/wait.h"

#define EXTENDED_TIME (10 * MICROSECOND)
#define TIMER_HORIZON SECOND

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
    if (held || !env->sched.source || !env->sched.source->offer(env, co))
        queue_push(&env->sched.runnable, co);
}

void round_grant(env_t *env)
{
    bool awaited =
        env->loop.poller || (env->timers.used_words &&
                             wheel_next(&env->timers) - env->sched.round_began < TIMER_HORIZON);
    env->sched.budget = awaited ? 1 : env->sched.round_size;
    env->sched.reserve = env->sched.round_size - env->sched.budget;
}

/* Moves switches from the reserve to the budget, unless the round is overdue or the loop is wanted.
 * The coarse clock costs about one switch. It is up to a kernel tick behind, so it never ends a
 * round early. */
static bool round_continue(env_t *env)
{
    if (load_relaxed(&env->post.requests) ||
        clock_read(CLOCK_MONOTONIC_COARSE) - env->sched.round_began > ROUND_TIME)
        return false;
    int stride = min_of(env->sched.round_size - env->sched.reserve, STRIDE_MAX);
    env->sched.budget = min_of(stride, env->sched.reserve);
    env->sched.reserve -= env->sched.budget;
    return true;
}

/* Going back to the driver costs as much as many switches. So a round that has spent the largest
 * budget in next to no time gets another, unless the driver has something to do. */
static bool round_extend(env_t *env)
{
    if (env->sched.round_size < ROUND_MAX || !env->sched.runnable.first || env->sched.source ||
        env->sched.deferred || env->loop.stopping || inbox_has_mail(env) ||
        load_relaxed(&env->post.requests) || clock_now() - env->sched.round_began > EXTENDED_TIME)
        return false;
    round_grant(env);
    return true;
}

routine_t *sched_pick(env_t *env)
{
    while (env->sched.budget > 0 ||
           (env->sched.reserve ? round_continue(env) : round_extend(env))) {
        routine_t *co = env->sched.runnable.first ? sched_pop(env)
                        : env->sched.source       ? env->sched.source->take(env)
                                                  : NULL;
        if (!co)
            break;
        bool is_main = co->flags & ROUTINE_MAIN;
        if (co->started || is_main || task_start(env, co)) {
            sched_choose(env, co);
            /* The main coroutine waits by driving the loop, and sees its state when it is back. */
            return is_main ? env->sched.driver : co;
        }
        env->sched.budget--;
    }
    return env->sched.driver;
}

static NOINLINE int pick_and_switch(env_t *env, routine_t *co)
{
    return switch_to(env, co, sched_pick(env));
}

int sched_switch_slow(env_t *env, routine_t *co)
{
    routine_t *next = sched_pick_fast(env);
    return likely(next) ? switch_to(env, co, next) : pick_and_switch(env, co);
}
