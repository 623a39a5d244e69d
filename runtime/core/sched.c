#include "core/sched.h"

#include "base/log.h"
#include "core/share.h"
#include "core/specific.h"
#include "core/wait.h"

#define STARVED_LIMIT SECOND
#define EXTENDED_TIME (10 * MICROSECOND)
#define TIMER_HORIZON SECOND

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

static routine_t *task_end(routine_t *co, void *result)
{
    if (unlikely(co->extra)) {
        /* Its scopes' tasks may use the keys' values, and a key's destructor may make a scope. */
        extra_free_scopes(co);
        extra_clear_keys(co);
        extra_free_scopes(co);
    }
    co->arg = result;
    env_t *env = co->env;
    routine_t *next = co->resumer;
    if (unlikely(co->flags & ROUTINE_SHARED)) {
        /* Once it is seen to be done, another thread may free the stack that it runs on. */
        share_vacate(co);
        co->next = env->sched.deferred;
        env->sched.deferred = co;
        next = next ? next : env->sched.driver;
    } else {
        /* A signal handler or listener must not touch it once another thread can reuse it. */
        env->current = env->main;
        if (routine_is_plain(env, co) && wait_holds_nothing(co))
            routine_strip_fast(env, co);
        else
            routine_strip(env, co);
        task_conclude(env, co, 0);
    }
    if (likely(!next) && unlikely(!(next = sched_pick_fast(env))))
        next = sched_pick(env);
    return next;
}

void task_main(void *co)
{
    switch_run(co, task_end);
}

/* Gives a task its stack, or sets the task aside for task_feed_starved. */
static bool task_start(env_t *env, routine_t *co)
{
    if (likely(task_start_fast(env, co)) || routine_start(env, co, task_main))
        return true;
    if (!env->sched.starved.first)
        env->sched.starved_since = clock_now();
    routine_set_state(co, ROUTINE_STARVED);
    queue_push(&env->sched.starved, co);
    return false;
}

void task_feed_starved(env_t *env, int64_t now)
{
    while (env->sched.starved.first && routine_start(env, env->sched.starved.first, task_main)) {
        sched_ready(env, queue_pop(&env->sched.starved));
        env->sched.starved_since = now;
    }
    if (now - env->sched.starved_since < STARVED_LIMIT)
        return;
    size_t count = 0;
    for (; env->sched.starved.first; count++)
        task_finish(env, queue_pop(&env->sched.starved), ENOMEM);
    log_line("out of memory: %zu tasks got no stack, and ended without running", count);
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
    env->sched.last_to_leave = co;
    routine_t *next = sched_pick_fast(env);
    return likely(next) ? switch_to(env, co, next) : pick_and_switch(env, co);
}
