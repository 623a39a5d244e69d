/* These calls create, resume, yield and release coroutines, and so keep the thread's call stack of
 * them. */
#include "co_routine.h"

#include "base/log.h"
#include "core/env.h"
#include "core/lifecycle.h"
#include "core/share.h"
#include "core/specific.h"
#include "core/wait.h"

INLINE routine_t *routine_below(env_t *env, routine_t *co)
{
    return likely(co->resumer) ? co->resumer : env->sched.driver;
}

static routine_t *routine_end(routine_t *co, void *result)
{
    (void)result;
    if (unlikely(co->flags & (ROUTINE_SHARED | ROUTINE_MAKER))) {
        extra_free_scopes(co);
        if (co->flags & ROUTINE_SHARED)
            share_vacate(co);
    }
    routine_set_state(co, ROUTINE_DONE);
    return routine_below(co->env, co);
}

static void routine_main(void *co)
{
    switch_run(co, routine_end);
}

INLINE int create_finish(stCoRoutine_t **out, routine_t *co, pfn_co_routine_t fn, void *arg)
{
    co->fn = fn;
    co->arg = arg;
    routine_set_state(co, ROUTINE_SUSPENDED);
    *out = co;
    return 0;
}

static NOINLINE int create_slow(stCoRoutine_t **out, const stCoRoutineAttr_t *attr,
                                pfn_co_routine_t fn, void *arg)
{
    if (!out || !fn)
        return EINVAL;
    *out = NULL;
    env_t *env = env_get();
    routine_t *co = NULL;
    int error = env ? routine_new(env, env, attr, DEFAULT_SIZE_CLASS, &co) : ENOMEM;
    if (error)
        return error;
    if (routine_start(env, co, routine_main))
        return create_finish(out, co, fn, arg);
    routine_free(env, co);
    return ENOMEM;
}

int co_create(stCoRoutine_t **out, const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg)
{
    env_t *env = env_peek();
    if (unlikely(!out) || unlikely(attr) || unlikely(!fn) || unlikely(!env) ||
        unlikely(!env->spares.first) || !routine_stack_is_ready(env, DEFAULT_SIZE_CLASS))
        return create_slow(out, attr, fn, arg);
    routine_t *co = routine_new_fast(env, env, DEFAULT_SIZE_CLASS);
    routine_start_fast(env, co, DEFAULT_SIZE_CLASS, routine_main);
    return create_finish(out, co, fn, arg);
}

/* Returns why this thread may not resume `co`, or else may not discard its frames; or NULL. */
static const char *routine_problem(const env_t *env, const routine_t *co, bool resuming)
{
    if (!co)
        return "is NULL";
    if (load_relaxed(&co->state) == ROUTINE_FREE)
        return "has been released";
    if (load_relaxed(&co->env) != env)
        return "belongs to another thread";
    if (co->state == ROUTINE_RUNNING || co->flags & ROUTINE_MAIN)
        return "is running";
    if (!resuming)
        return co->flags & ROUTINE_TASK ? "is a task, which frees itself" : NULL;
    if (co->state == ROUTINE_DONE)
        return "has finished";
    return co->started && !(co->flags & ROUTINE_MOVABLE) ? NULL
                                                         : "is a task that only the loop can run";
}

/* Takes `co` out of its wait and the run queue, or logs why `call` is ignored and returns false. */
static bool routine_stop(const char *call, env_t *env, routine_t *co, bool resuming)
{
    const char *problem = routine_problem(env, co, resuming);
    if (!problem)
        routine_withdraw(env, co);
    else if (co && co->env == env && co->state != ROUTINE_FREE)
        log_line("%s ignored: %s %s", call, routine_label(co).text, problem);
    else
        log_line("%s ignored: the coroutine %s", call, problem);
    return !problem;
}

INLINE void routine_push(env_t *env, routine_t *co)
{
    routine_t *self = env->current;
    /* Its first act is a store to its stack, and stores wait for the TLB one at a time. */
    __builtin_prefetch(co->ctx.sp - sizeof(void *));
    co->resumer = self;
    routine_set_state(co, ROUTINE_RUNNING);
    switch_to(env, self, co);
}

static NOINLINE void resume_slow(env_t *env, routine_t *co)
{
    if (routine_stop("co_resume", env, co, true))
        routine_push(env, co);
}

void co_resume(stCoRoutine_t *co)
{
    env_t *env = env_peek();
    if (unlikely(!co || load_relaxed(&co->env) != env || co->state != ROUTINE_SUSPENDED))
        resume_slow(env, co);
    else
        routine_push(env, co);
}

void co_yield_ct(void)
{
    env_t *env = env_peek();
    if (unlikely(!env || env->current->flags & ROUTINE_MAIN)) {
        log_line("co_yield ignored: the thread's main coroutine has no resumer to yield to");
        return;
    }
    routine_t *co = env->current;
    routine_set_state(co, ROUTINE_SUSPENDED);
    switch_to(env, co, routine_below(env, co));
}

void(co_yield)(stCoRoutine_t *co)
{
    (void)co;
    co_yield_ct();
}

static NOINLINE void release_slow(env_t *env, routine_t *co)
{
    if (routine_stop("co_release", env, co, false))
        routine_free(env, co);
}

void co_release(stCoRoutine_t *co)
{
    env_t *env = env_peek();
    if (unlikely(!co))
        return;
    if (likely(load_relaxed(&co->env) == env) && likely(co->state == ROUTINE_DONE) &&
        likely(!(co->flags & ROUTINE_TASK)) && likely(!co->wait) && routine_is_plain(env, co)) {
        routine_strip_fast(env, co);
        table_free(env, co);
    } else {
        release_slow(env, co);
    }
}

void co_reset(stCoRoutine_t *co)
{
    env_t *env = env_peek();
    if (!routine_stop("co_reset", env, co, false))
        return;
    extra_clear_keys(co);
    routine_spend_token(co);
    wait_forget(co);
    switch_forget(env, co);
    routine_abandon_scopes(env, co, true);
    if (co->flags & ROUTINE_SHARED)
        share_vacate(co);
    store_relaxed(&co->alerts, 0);
    co->hooks = co->shielded = false;
    coctx_inherit(&co->ctx);
    coctx_prepare(&co->ctx, routine_obtain_stack(env, co), routine_main, co);
    routine_set_state(co, ROUTINE_SUSPENDED);
}

stCoRoutine_t *co_self(void)
{
    env_t *env = env_get();
    return env ? env->current : NULL;
}

void co_enable_hook_sys(void)
{
    routine_t *co = routine_peek();
    if (co && !(co->flags & ROUTINE_MAIN))
        co->hooks = true;
}

void co_disable_hook_sys(void)
{
    routine_t *co = routine_peek();
    if (co)
        co->hooks = false;
}

bool co_is_enable_sys_hook(void)
{
    routine_t *co = routine_peek();
    return co && co->hooks;
}
