/* A mutex is an rwlock that is only ever taken for writing. Unlocking hands the rwlock straight to
 * the oldest waiters, so nobody can barge. Every `held` in this file is the lock of `queue`. */
#include "sync/rwlock.h"

#include "sync/object.h"

struct co_rwlock {
    struct waitq queue; /* Its lock guards the fields below. A waiter's data is WRITER or NULL. */
    size_t holders;
    size_t contenders; /* These are waiting, or on their way out after giving up. */
    routine_t *writer;
    uint32_t writer_version; /* The writer's slot may be reused while it holds the rwlock. */
    /* `cond_waiters` have let go of a mutex in co_cond_wait and not taken it back; the mutex itself
     * guards that count. `cond_waiters_gone` of them were released and never will. */
    uint32_t cond_waiters, cond_waiters_gone;
};

struct co_mutex {
    struct co_rwlock lock;
};

#define WRITER ((void *)1)
enum { SPINS = 40, PAUSES_PER_SPIN = 16 };

INLINE bool is_writer(const co_rwlock_t *lock, const routine_t *co)
{
    return load_relaxed(&lock->writer) == co && lock->writer_version == co->version;
}

INLINE bool can_take(const co_rwlock_t *lock, const void *mode)
{
    return mode == WRITER ? !lock->holders : !lock->writer;
}

INLINE void take(co_rwlock_t *lock, routine_t *co, const void *mode)
{
    lock->holders++;
    if (mode == WRITER) {
        lock->writer_version = co->version;
        store_relaxed(&lock->writer, co);
    }
}

/* Hands the rwlock to the waiters at the front who can have it, and drops `held`. */
static void grant(env_t *env, co_rwlock_t *lock, spin_t *held)
{
    struct woken woken = {0};
    for (struct waiter *next;
         (next = waitq_peek(&lock->queue.waiters, NULL)) && can_take(lock, next->data);) {
        if (waiter_claim(env, next)) {
            lock->contenders--;
            take(lock, next->co, next->data);
            woken_add(&woken, next);
        }
    }
    spin_drop(held);
    woken_wake(env, &woken, 0);
}

INLINE void release(env_t *env, co_rwlock_t *lock, spin_t *held)
{
    lock->holders--;
    store_relaxed(&lock->writer, NULL);
    if (unlikely(lock->queue.waiters.first))
        grant(env, lock, held);
    else
        spin_drop(held);
}

/* Readers may have been waiting only for the writer that now leaves the queue. */
static void give_up(env_t *env, co_rwlock_t *lock)
{
    spin_t *held = waitq_lock(env, &lock->queue);
    lock->contenders--;
    grant(env, lock, held);
}

static void give_back(routine_t *co, void *arg)
{
    co_rwlock_t *lock = arg;
    if (co->ctx.result)
        give_up(co->env, lock);
    else
        release(co->env, lock, waitq_lock(co->env, &lock->queue));
}

/* A queue between threads feeds itself: each hand-over takes so long that the last holder is back
 * before it is done. So while nobody waits, this spins for a holder that is running. It drops
 * `held` meanwhile, and returns with the queue's lock taken again. */
static spin_t *spin_for_writer(env_t *env, co_rwlock_t *lock, spin_t *held)
{
    routine_t *writer = lock->writer;
    if (!writer || lock->contenders || load_relaxed(&writer->env) == env)
        return held;
    spin_drop(held);
    for (int i = 0; i < SPINS && load_relaxed(&writer->state) == ROUTINE_RUNNING; i++) {
        for (int pauses = 0; pauses < PAUSES_PER_SPIN; pauses++)
            cpu_relax();
        if (load_relaxed(&lock->writer))
            continue;
        held = waitq_lock(env, &lock->queue);
        if (!lock->writer || lock->contenders)
            return held;
        spin_drop(held);
    }
    return waitq_lock(env, &lock->queue);
}

static NOINLINE int contend(env_t *env, co_rwlock_t *lock, spin_t *held, void *mode,
                            const char *what, co_time_t timeout)
{
    routine_t *co = env->current;
    if (is_writer(lock, co))
        return object_leave(held, EDEADLK);
    if (timeout)
        held = spin_for_writer(env, lock, held);
    if (can_take(lock, mode) && !waitq_peek(&lock->queue.waiters, NULL)) {
        take(lock, co, mode);
        return object_leave(held, 0);
    }
    lock->contenders++;
    int error = wait_for_grant(env, &lock->queue, held, what, timeout, mode, give_back);
    if (unlikely(error))
        give_up(co->env, lock);
    return error;
}

INLINE int acquire(co_rwlock_t *lock, void *mode, const char *what, co_time_t timeout)
{
    OBJECT_ENTER(lock);
    if (unlikely(!can_take(lock, mode) || lock->queue.waiters.first))
        return contend(env, lock, held, mode, what, timeout);
    take(lock, env->current, mode);
    return object_leave(held, 0);
}

co_rwlock_t *co_rwlock_alloc(void)
{
    return object_new(sizeof(co_rwlock_t));
}

int co_rwlock_free(co_rwlock_t *lock)
{
    OBJECT_ENTER(lock);
    bool busy = lock->holders || lock->contenders || lock->cond_waiters != lock->cond_waiters_gone;
    spin_drop(held);
    return busy ? EBUSY : object_free(lock, sizeof *lock, NULL);
}

int co_rwlock_rdlock(co_rwlock_t *lock, co_time_t timeout)
{
    return acquire(lock, NULL, "rwlock", timeout);
}

int co_rwlock_wrlock(co_rwlock_t *lock, co_time_t timeout)
{
    return acquire(lock, WRITER, "rwlock", timeout);
}

int co_rwlock_unlock(co_rwlock_t *lock)
{
    OBJECT_ENTER(lock);
    if (unlikely(lock->writer ? !is_writer(lock, env->current) : !lock->holders))
        return object_leave(held, EPERM);
    release(env, lock, held);
    return 0;
}

co_mutex_t *co_mutex_alloc(void)
{
    return (co_mutex_t *)co_rwlock_alloc();
}

int co_mutex_free(co_mutex_t *mutex)
{
    return co_rwlock_free((co_rwlock_t *)mutex);
}

int co_mutex_lock(co_mutex_t *mutex, co_time_t timeout)
{
    return acquire((co_rwlock_t *)mutex, WRITER, "mutex", timeout);
}

int co_mutex_unlock(co_mutex_t *mutex)
{
    return co_rwlock_unlock((co_rwlock_t *)mutex);
}

bool mutex_is_held_by(const co_mutex_t *mutex, const routine_t *co)
{
    return is_writer(&mutex->lock, co);
}

static void cond_waiter_abandon(routine_t *co, void *arg)
{
    co_rwlock_t *lock = arg;
    spin_t *held = waitq_lock(co->env, &lock->queue);
    lock->cond_waiters_gone++;
    spin_drop(held);
}

int mutex_park_unlocked(co_mutex_t *mutex, env_t *env)
{
    routine_t *co = env->current;
    object_cleanup_push(co, cond_waiter_abandon, mutex);
    mutex->lock.cond_waiters++;
    co_mutex_unlock(mutex);
    int error = wait_switch(env);
    bool shielded = co_shield(true);
    /* co_resume can end the wait for the mutex. */
    while (co_mutex_lock(mutex, CO_FOREVER) == ETIMEDOUT)
        continue;
    co_shield(shielded);
    mutex->lock.cond_waiters--;
    cleanup_pop(co);
    return error;
}
