/* This file gives a thread its env, and ends the env and its coroutines when the thread ends. */
#include "base/sys.h"
#include "core/env.h"
#include "core/lifecycle.h"
#include "core/loop.h"
#include "core/overflow.h"
#include "core/specific.h"
#include "core/wait.h"

/* A program without C++ lacks this. */
__attribute__((weak, visibility("default"))) struct exception_state *__cxa_get_globals(void);

static THREAD_LOCAL void (*env_heir)(env_t *env);

void env_bequeath(void (*heir)(env_t *env))
{
    env_heir = heir;
}

static bool has_heir(const env_t *env)
{
    return env_heir && env->sched.source;
}

/* An heir keeps the coroutines that have not started, and those that can move. A running one
 * cannot: it called pthread_exit, or resumed the caller, or runs the loop that chose the caller.
 * Other workers may be stealing those that the heir keeps, and a thief stores `env` before it runs
 * one. */
static NO_TSAN bool ends_with_thread(const routine_t *co, const env_t *env)
{
    bool stays = load_acquire(&co->state) == ROUTINE_RUNNING || !(co->flags & ROUTINE_MOVABLE);
    return !has_heir(env) || (stays && load_acquire(&co->started) && load_acquire(&co->env) == env);
}

static void leftover_withdraw(routine_t *co, void *env)
{
    if (ends_with_thread(co, env))
        routine_withdraw(env, co);
}

static void leftover_free(routine_t *co, void *env)
{
    if (!ends_with_thread(co, env))
        return;
    if (co->flags & ROUTINE_TASK)
        task_finish(env, co, EOWNERDEAD);
    else
        routine_free(env, co);
}

static void env_detach(void *arg)
{
    env_t *env = arg;
    routine_t *self = env->current = env->main;
    env->sched.driver = NULL;
    env->loop.depth = 0;
    self->shielded = true;
    routine_withdraw(env, self);
    loop_collect_deferred(env);
    if (env->started || env->shares_tasks || env->sched.runnable.first ||
        env->sched.starved.first) {
        table_for_each(env, leftover_withdraw, env);
        table_for_each(env, leftover_free, env);
    }
    bool bequeathed = has_heir(env);
    if (!bequeathed) {
        routine_abandon_scopes(env, self, false);
        extra_free(self);
        routine_spend_token(self);
        wait_forget(self);
        loop_end(env);
    }
    overflow_unwatch(env);
    switch_end(env);
    env_of_thread = NULL;
    if (bequeathed) {
        env_heir(env);
        return;
    }
    /* Whoever cancels the thread by its id holds this lock. */
    spin_take(&self->joiner.lock.spin);
    task_free(env, self);
    table_flush(env, 0);
    stack_cache_shrink(&env->stacks, 0);
    store_release(&env->post.in_use, false);
}

bool env_adopt(env_t *env)
{
    static pthread_key_t key;
    static bool has_key;
    static spin_t key_lock;
    env->errno_at = &errno;
    env->thread_id = (int)sys(gettid, 0);
    if (__cxa_get_globals)
        env->exceptions = __cxa_get_globals();
    env_of_thread = env;
    switch_begin(env);
    /* The key's destructor ends the env. pthread_once is among our hooks, so it cannot make the
     * key. */
    spin_take(&key_lock);
    bool usable = has_key = has_key || !pthread_key_create(&key, env_detach);
    spin_drop(&key_lock);
    return usable && !pthread_setspecific(key, env);
}

COLD env_t *env_attach(void)
{
    env_t *env = env_new();
    if (!env)
        return NULL;
    int saved_errno = errno;
    env->holder = lock_holder_new();
    if (!env_adopt(env)) {
        env_detach(env);
        env = NULL;
    }
    errno = saved_errno;
    return env;
}
