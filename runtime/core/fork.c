#include "core/fork.h"

#include "base/sys.h"
#include "core/loop.h"
#include "core/wait.h"

#include <string.h>

struct survivors {
    env_t *env;
    bool siblings;
};

/* Returns whether `co` is the running coroutine or one of its resumers. */
static bool is_caller(const env_t *env, const routine_t *co)
{
    const routine_t *at = env->current;
    while (at && at != co && at != env->main)
        at = at->resumer;
    return at == co;
}

static bool survives(const routine_t *co, const struct survivors *survivors)
{
    return co->env == survivors->env &&
           (survivors->siblings || (co->state == ROUTINE_RUNNING && is_caller(co->env, co)));
}

/* A thread that was left behind may have been changing the queue, so only `next` is trusted. */
static void queue_purge(struct list *queue, const struct survivors *survivors)
{
    if (!queue)
        return;
    struct list all = *queue;
    queue->first = NULL;
    if (!survivors->siblings)
        return;
    list_for_each(link, &all) {
        if (survives(waiter_of(link)->co, survivors))
            list_push(queue, link);
        else
            waiter_of(link)->queue = NULL;
    }
}

/* Its timer stays in a wheel that is about to be emptied, or that nobody will look at again. */
static void leave_queues(routine_t *co, void *survivors)
{
    if (survives(co, survivors))
        return;
    struct wait *wait = co->wait;
    if (wait) {
        queue_purge(wait->own.queue, survivors);
        for (size_t i = 0; i < wait->other_count; i++)
            queue_purge(wait->others[i].queue, survivors);
    }
    /* A task's wait is never looked at again, and a store to it would copy a page of its stack. */
    if (wait && (!(co->flags & ROUTINE_TASK) || co == co->env->sched.driver)) {
        wait->claim = WAIT_CLAIMED;
        wait->other_count = 0;
        wait->own.queue = NULL;
        wait->timed = false;
        wait->plain = true;
    }
    if (co->state == ROUTINE_PARKED && !(co->flags & ROUTINE_TASK))
        co->ctx.result = ETIMEDOUT; /* The child may resume it. */
    if (co->state == ROUTINE_PARKED || co->state == ROUTINE_RUNNABLE)
        routine_set_state(co, ROUTINE_SUSPENDED);
}

/* A task of the forking thread is not in the middle of a call's work, so it can give back a lock or
 * a unit that it was granted. The chain is only read, which copies no page of its stack. */
static void end_task(routine_t *co, void *arg)
{
    const struct survivors *survivors = arg;
    env_t *env = survivors->env;
    if (!(co->flags & ROUTINE_TASK) || survives(co, survivors) || (env && co == env->sched.driver))
        return;
    if (co->env == env && co->wait)
        for (const struct cleanup *at = co->wait->cleanup; at; at = at->outer)
            if (at->is_local)
                at->fn(co, at->arg);
    task_leave_behind(env, co);
}

static void loop_empty(env_t *env)
{
    env->sched.runnable = (struct run_queue){NULL, &env->sched.runnable.first};
    env->sched.starved = (struct run_queue){NULL, &env->sched.starved.first};
    env->sched.deferred = env->post.woken = NULL;
    env->sched.parked = 0;
    if (env->timers.used_words)
        memset(&env->timers, 0, sizeof env->timers);
    if (env->sched.driver && !is_caller(env, env->sched.driver))
        loop_take_over(env);
}

void fork_leave_behind(env_t *env, bool keep_siblings)
{
    struct survivors survivors = {env, keep_siblings};
    bool any = !keep_siblings;
    for (env_t *at = env_list(); at; at = at->post.next) {
        at->post.asleep = ENV_AWAKE;
        at->post.nudgers = 0;
        any |= at != env && at->post.in_use;
    }
    if (env) {
        env->sched.source = NULL;
        env->thread_id = (int)sys(gettid, 0);
    }
    if (!any)
        return;
    table_for_each(NULL, leave_queues, &survivors);
    if (env && !keep_siblings)
        loop_empty(env);
    table_for_each(NULL, end_task, &survivors);
}
