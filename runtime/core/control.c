/* These are the public calls that set up, time or interrupt a coroutine. */
#include "base/annotate.h"
#include "core/scope.h"
#include "core/specific.h"
#include "core/thread.h"
#include "core/wait.h"

co_time_t co_now(void)
{
    return clock_now();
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

co_task_t co_task_self(void)
{
    env_t *env = has_threads_library ? env_get() : env_peek();
    routine_t *co = env ? env->current : NULL;
    if (co && co == env->main && has_threads_library)
        thread_enrol_as_task(co);
    return co && co->flags & (ROUTINE_TASK | ROUTINE_THREAD) ? task_reveal_id(co) : 0;
}

int co_cancel(co_task_t id)
{
    routine_t *co = task_lock(id);
    if (!co)
        return ESRCH;
    int thread_id = thread_library_id(co);
    int error = task_cancel_tree(env_peek(), co, id);
    if (thread_id)
        threads_library.cancel(thread_id);
    return error;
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
    if (unlikely(has_threads_library) && env->current == env->main && deadline >= 0)
        thread_enrol_as_task(env->main);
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

int co_set_name(const char *name)
{
    if (!name)
        return EINVAL;
    env_t *env = env_get();
    return env ? extra_set_name(env->current, name) : ENOMEM;
}

int co_set_listener(co_listener_t listener, void *arg)
{
    env_t *env = env_get();
    if (!env)
        return ENOMEM;
    env->switcher.listener = listener;
    env->switcher.listener_arg = arg;
    env->instrumented = listener || env->loop.embedded || annotate_active();
    return 0;
}
