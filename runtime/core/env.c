#include "core/env.h"

#include "base/annotate.h"
#include "base/clock.h"
#include "base/kthread.h"
#include "base/sys.h"
#include "core/host.h"
#include "core/table.h"

#include <string.h>

__attribute__((used)) THREAD_LOCAL env_t *env_of_thread;
const struct host *env_host;
static const pthread_mutex_t never_locked[2];
struct interposer interposer = {.loader_locks = never_locked};
static env_t *all_envs;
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
    env->loop.trim_at = env->trim.due = NEVER;
    store_relaxed(&env->post.requests, 0);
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
