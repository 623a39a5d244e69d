#include "core/env.h"

#include "base/annotate.h"
#include "base/clock.h"
#include "base/kthread.h"
#include "base/sys.h"
#include "core/host.h"
#include "core/lifecycle.h"
#include "core/overflow.h"
#include "core/specific.h"
#include "core/switch.h"

#include <string.h>

/* Absent from a program without C++. */
__attribute__((weak, visibility("default"))) struct exception_state *__cxa_get_globals(void);

__attribute__((used)) THREAD_LOCAL env_t *env_of_thread;
const struct host *env_host;
static const pthread_mutex_t never_locked[2];
struct interposer interposer = {.loader_locks = never_locked};
static env_t *all_envs;
static THREAD_LOCAL void (*env_heir)(env_t *env);
static THREAD_LOCAL void (*fork_repair)(void);

env_t *env_list(void)
{
    return load_acquire(&all_envs);
}

static env_t *env_claim(void)
{
    for (env_t *env = env_list(); env; env = env->post.next) {
        if (!load_relaxed(&env->post.in_use) && !exchange(&env->post.in_use, true)) {
            /* Its wheel is empty, and large. */
            memset(env, 0, offsetof(env_t, timers));
            return env;
        }
    }
    env_t *env = sys_map(sizeof *env);
    if (!env)
        return NULL;
    annotate_root(env, sizeof *env);
    env->post.in_use = true;
    env->post.next = load_relaxed(&all_envs);
    while (!compare_swap(&all_envs, &env->post.next, env))
        continue;
    return env;
}

env_t *env_new(void)
{
    env_t *env = env_claim();
    if (!env)
        return NULL;
    if (!table_refill(env)) {
        store_release(&env->post.in_use, false);
        return NULL;
    }
    routine_t *self = table_take(env, env);
    self->flags = ROUTINE_MAIN;
    routine_set_state(self, ROUTINE_RUNNING);
    env->current = env->main = self;
    env->errno_at = &self->ctx.error;
    env->exceptions = &env->own_exceptions;
    env->holder = LOCK_UNBIASED;
    env->sched.runnable.end = &env->sched.runnable.first;
    env->sched.starved.end = &env->sched.starved.first;
    env->loop.trim_at = NEVER;
    store_relaxed(&env->post.requests, 0);
    return env;
}

static void leftover_withdraw(routine_t *co, void *env)
{
    sched_withdraw(env, co);
}

static void leftover_free(routine_t *co, void *env)
{
    if (co->flags & ROUTINE_TASK) {
        sched_end_task(env, co);
    } else {
        routine_strip(env, co);
        table_free(env, co);
    }
}

/* A coroutine is tied to its thread if it has started and cannot move. A running one cannot: it
 * called pthread_exit, or resumed the caller, or runs the loop that chose the caller. Others may be
 * stealing the tasks that are not tied. A thief stores `env` before it runs one. */
static NO_TSAN bool is_tied(const routine_t *co, const env_t *env)
{
    bool stays = load_acquire(&co->state) == ROUTINE_RUNNING || !(co->flags & ROUTINE_MOVABLE);
    return stays && load_acquire(&co->started) && load_acquire(&co->env) == env;
}

static void tied_withdraw(routine_t *co, void *env)
{
    if (is_tied(co, env))
        sched_withdraw(env, co);
}

static void tied_free(routine_t *co, void *env)
{
    if (is_tied(co, env))
        leftover_free(co, env);
}

static void env_hand_over(env_t *env)
{
    table_for_each(env, tied_withdraw, env);
    table_for_each(env, tied_free, env);
    overflow_unwatch(env);
    env->overflow.signal_stack = NULL;
    env->overflow.watched = false;
    switch_end(env);
    env_of_thread = NULL;
    env_heir(env);
}

void env_bequeath(void (*heir)(env_t *env))
{
    env_heir = heir;
}

static void env_detach(void *arg)
{
    env_t *env = arg;
    routine_t *self = env->current = env->main;
    env->sched.driver = NULL;
    env->loop.depth = 0;
    sched_withdraw(env, self);
    if (env_heir && env->sched.source) {
        env_hand_over(env);
        return;
    }
    if (env->started || env->shares_tasks || env->sched.runnable.first ||
        env->sched.starved.first) {
        table_for_each(env, leftover_withdraw, env);
        table_for_each(env, leftover_free, env);
    }
    extra_free(self);
    routine_spend_token(self);
    sched_forget(self);
    sched_end(env);
    overflow_unwatch(env);
    switch_end(env);
    table_free(env, self);
    table_flush(env, 0);
    stack_cache_shrink(&env->stacks, 0);
    env_of_thread = NULL;
    store_release(&env->post.in_use, false);
}

/* The key whose destructor ends an env. pthread_once is among our hooks, so it cannot make it. */
static bool exit_key(pthread_key_t *out)
{
    static pthread_key_t key;
    static bool made;
    static spin_t lock;
    spin_take(&lock);
    bool usable = made = made || !pthread_key_create(&key, env_detach);
    *out = key;
    spin_drop(&lock);
    return usable;
}

bool env_adopt(env_t *env)
{
    pthread_key_t key;
    env->errno_at = &errno;
    if (__cxa_get_globals)
        env->exceptions = __cxa_get_globals();
    env_of_thread = env;
    switch_begin(env);
    return exit_key(&key) && !pthread_setspecific(key, env);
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

void env_defer_fork(env_t *env, void (*repair)(void))
{
    fork_repair = repair;
    env_request(env, REQUEST_LOOK);
}

void env_settle_fork(void)
{
    void (*repair)(void) = fork_repair;
    fork_repair = NULL;
    if (repair)
        repair();
}

void env_nudge(env_t *env)
{
    struct env_post *post = &env->post;
    if (load_ordered(&post->asleep) == ENV_AWAKE)
        return;
    fetch_add(&post->nudgers, 1);
    uint32_t asleep = exchange(&post->asleep, ENV_AWAKE);
    if (asleep == ENV_IN_FUTEX)
        kthread_wake(&post->asleep);
    else if (asleep == ENV_IN_POLLER)
        sys(write, load_relaxed(&post->wake_fd), &(uint64_t){1}, sizeof(uint64_t));
    fetch_add(&post->nudgers, -1);
}

void env_request(env_t *env, unsigned request)
{
    fetch_or(&env->post.requests, request);
    env_nudge(env);
}

void env_request_all(unsigned request)
{
    for (env_t *env = env_list(); env; env = env->post.next)
        env_request(env, request);
}
