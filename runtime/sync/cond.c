#include "sync/object.h"
#include "sync/rwlock.h"

struct stCoCond_t {
    struct waitq queue;
};

stCoCond_t *co_cond_alloc(void)
{
    return object_new(sizeof(stCoCond_t));
}

int co_cond_free(stCoCond_t *cond)
{
    return object_free(cond, sizeof *cond, NULL);
}

static NOINLINE int signal_slow(stCoCond_t *cond)
{
    if (!cond)
        return EINVAL;
    env_t *env = env_peek();
    waitq_wake_one(env, &cond->queue.waiters, waitq_lock(env, &cond->queue), 0);
    return 0;
}

int co_cond_signal(stCoCond_t *cond)
{
    env_t *env = env_peek();
    if (unlikely(!cond || !env || !lock_take_biased(&cond->queue.lock, env->holder)))
        return signal_slow(cond);
    struct link *first = cond->queue.waiters.first;
    bool done = !first || waiter_wake_fast(env, &cond->queue.waiters, waiter_of(first));
    spin_drop(&cond->queue.lock.busy);
    return likely(done) ? 0 : signal_slow(cond);
}

int co_cond_broadcast(stCoCond_t *cond)
{
    if (!cond)
        return EINVAL;
    env_t *env = env_peek();
    waitq_wake_all(env, &cond->queue.waiters, waitq_lock(env, &cond->queue), 0);
    return 0;
}

static NOINLINE int timedwait_slow(stCoCond_t *cond, int timeout_ms)
{
    int64_t deadline = timeout_ms > 0 ? deadline_after(timeout_ms * MILLISECOND) : NEVER;
    OBJECT_ENTER(cond);
    return wait_on(env, &cond->queue.waiters, held, "cond", deadline, NULL);
}

int co_cond_timedwait(stCoCond_t *cond, int timeout_ms)
{
    env_t *env = env_peek();
    if (unlikely(timeout_ms > 0) || unlikely(!env) || !wait_is_plain(env->current) ||
        unlikely(!cond) || !lock_take_biased(&cond->queue.lock, env->holder))
        return timedwait_slow(cond, timeout_ms);
    return wait_on_fast(env, &cond->queue.waiters, &cond->queue.lock.busy, "cond", NULL);
}

int co_cond_wait(stCoCond_t *cond, co_mutex_t *mutex, co_time_t timeout)
{
    if (!cond || !mutex)
        return EINVAL;
    routine_t *co = routine_peek();
    if (!co || !mutex_is_held_by(mutex, co))
        return EPERM;
    env_t *env = co->env;
    int error = wait_begin(env, "cond", deadline_after(timeout));
    if (error)
        return error;
    spin_t *held = waitq_lock(env, &cond->queue);
    wait_enlist(&cond->queue.waiters, held, &co->wait->own, NULL);
    spin_drop(held);
    mutex_lend(mutex, co);
    error = wait_switch(env);
    mutex_take_back(mutex, co);
    return error;
}
