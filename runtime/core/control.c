/* How a coroutine gives way, and what cuts its waits short. */
#include "core/loop.h"
#include "core/task.h"
#include "core/wait.h"

#include <errno.h>

co_time_t co_now(void)
{
    return clock_now();
}

static NOINLINE void yield_slow(void)
{
    env_t *env = env_peek();
    if (!env)
        return;
    routine_t *co = env->current, *resumer = co->resumer;
    if (co->flags & ROUTINE_MAIN) {
        loop_gather(env, AT_ONCE);
        sched_ready(env, co);
        loop_run_for_main(env);
        return;
    }
    /* On a worker, the back of the queue is behind a task that has yet to start, too. */
    env->sched.source->admit(env);
    if (co->flags & ROUTINE_MOVABLE && !resumer) {
        /* Nobody may take it before it has switched out. */
        routine_set_state(co, ROUTINE_RUNNABLE);
        co->next = env->sched.deferred;
        env->sched.deferred = co;
        switch_to(env, co, env->sched.driver);
    } else {
        sched_ready(env, co);
        sched_switch(env, co, resumer);
    }
}

void co_sched_yield(void)
{
    env_t *env = env_peek();
    if (unlikely(!env || env->sched.source || !env->current->started)) {
        yield_slow();
        return;
    }
    routine_t *co = env->current, *resumer = co->resumer;
    sched_ready(env, co);
    sched_switch(env, co, resumer);
}

int co_sleep(co_time_t duration)
{
    env_t *env = env_get();
    if (!env)
        return ENOMEM;
    routine_t *co = env->current;
    int error = wait_until(env, "sleep", deadline_after(duration ? duration : 1));
    return wait_timed_out(co, error) ? 0 : error;
}

int co_cancel(co_task_t id)
{
    routine_t *co = task_lock(id);
    if (!co)
        return ESRCH;
    fetch_or(&co->alerts, ALERT_CANCEL);
    task_unlock(co);
    return inbox_alert(env_peek(), co, id);
}

bool co_cancelled(void)
{
    routine_t *co = routine_peek();
    return co && load_acquire(&co->alerts) & ALERT_CANCEL;
}

bool co_shield(bool up)
{
    env_t *env = env_get();
    if (!env)
        return false;
    bool previous = env->current->shielded;
    env->current->shielded = up;
    return previous;
}

int co_set_deadline(co_time_t deadline, co_time_t *previous)
{
    env_t *env = env_get();
    struct wait *wait = env ? wait_of(env->current) : NULL;
    if (!wait)
        return ENOMEM;
    uint8_t *alerts = &env->current->alerts;
    if (previous)
        *previous = load_relaxed(alerts) & ALERT_DEADLINE ? wait->deadline : CO_FOREVER;
    wait->deadline = deadline;
    /* With time left again, the coroutine is no longer retrying in vain. */
    if (unlikely(wait->refusals) && deadline > clock_now() && !co_cancelled())
        wait->refusals = 0;
    if (deadline < 0)
        fetch_and(alerts, ~ALERT_DEADLINE);
    else
        fetch_or(alerts, ALERT_DEADLINE);
    return 0;
}
