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

static NOINLINE int cond_wake(stCoCond_t *cond, void (*wake)(env_t *, struct list *, spin_t *, int))
{
    if (!cond)
        return EINVAL;
    env_t *env = env_peek();
    wake(env, &cond->queue.waiters, waitq_lock(env, &cond->queue), 0);
    return 0;
}

/* A signal to a waiter on this thread makes no call, and so saves no register. */
int co_cond_signal(stCoCond_t *cond)
{
    env_t *env = env_peek();
    if (unlikely(!object_lock_fast(env, cond)))
        return cond_wake(cond, waitq_wake_one);
    struct link *first = cond->queue.waiters.first;
    bool done = !first || waiter_wake_fast(env, &cond->queue.waiters, waiter_of(first));
    spin_drop(&cond->queue.lock.busy);
    return likely(done) ? 0 : cond_wake(cond, waitq_wake_one);
}

int co_cond_broadcast(stCoCond_t *cond)
{
    return cond_wake(cond, waitq_wake_all);
}

static NOINLINE int cond_wait(stCoCond_t *cond, int timeout_ms)
{
    int64_t deadline = timeout_ms > 0 ? deadline_after(timeout_ms * MILLISECOND) : NEVER;
    OBJECT_ENTER(cond);
    return wait_on(env, &cond->queue.waiters, held, "cond", deadline, NULL);
}

int co_cond_timedwait(stCoCond_t *cond, int timeout_ms)
{
    env_t *env = env_peek();
    if (unlikely(timeout_ms > 0) || unlikely(!env) || !wait_is_plain(env->current) ||
        !object_lock_fast(env, cond))
        return cond_wait(cond, timeout_ms);
    return wait_on_fast(env, &cond->queue.waiters, &cond->queue.lock.busy, "cond", NULL);
}

int co_cond_wait(stCoCond_t *cond, co_mutex_t *mutex, co_time_t timeout)
{
    if (!cond || !mutex)
        return EINVAL;
    routine_t *co = routine_peek();
    if (!co || !mutex_is_held_by(mutex, co))
        return EPERM;
    int64_t deadline = deadline_after(timeout);
    spin_t *held = waitq_lock(co->env, &cond->queue);
    int error = wait_in(co->env, &cond->queue.waiters, held, "cond", deadline, NULL);
    return error ? error : mutex_park_unlocked(mutex, co->env);
}
