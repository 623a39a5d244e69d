/* A mutex is an rwlock that is only ever taken for writing. Every `held` in this file is the lock
 * of `queue`.
 *
 * Unlocking hands the rwlock straight to the readers at the front of the queue. A writer there is
 * only woken, as the successor, and takes the rwlock when it runs. Until then a running writer may
 * barge, since a lock that waited for each wake would form a convoy. A successor that finds the
 * rwlock taken goes back to the front. Once it has waited for BARGING_TIME, nobody may barge. */
#include "sync/rwlock.h"

#include "sync/object.h"

struct co_rwlock {
    /* The queue's lock guards the fields below. A waiting reader's data is NULL, and a writer's is
     * the time from which nobody may overtake it. */
    struct waitq queue;
    size_t holders;
    size_t contenders; /* These are waiting, woken, or on their way out after giving up. */
    routine_t *writer;
    routine_t *successor;    /* While there is one, no other waiter is woken. */
    int64_t barging_ends;    /* This is the successor's, and AT_ONCE when it is seen to be past. */
    uint32_t barges;         /* So many have barged since the successor was woken. */
    uint32_t writer_version; /* The writer's slot may be reused while it holds the rwlock. */
    /* `cond_waiters` have let go of a mutex in co_cond_wait and not taken it back; the mutex itself
     * guards that count. `cond_waiters_gone` of them were released and never will. */
    uint32_t cond_waiters, cond_waiters_gone;
};

struct co_mutex {
    struct co_rwlock lock;
};

#define WRITER ((void *)1)
#define BARGING_TIME MILLISECOND
enum { SPINS = 40, PAUSES_PER_SPIN = 16, BARGES_PER_LOOK = 32 };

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

/* Wakes the waiters at the front who can have the rwlock, and drops `held`. */
static void grant(env_t *env, co_rwlock_t *lock, spin_t *held)
{
    struct woken woken = {0};
    for (struct waiter *next; !lock->successor && (next = waitq_peek(&lock->queue.waiters, NULL)) &&
                              can_take(lock, next->data ? WRITER : NULL);) {
        if (!waiter_claim(env, next))
            continue;
        if (next->data) {
            lock->successor = next->co;
            lock->barging_ends = (intptr_t)next->data;
            lock->barges = 0;
        } else {
            lock->contenders--;
            take(lock, next->co, NULL);
        }
        woken_add(&woken, next);
    }
    spin_drop(held);
    woken_wake(env, &woken, 0);
}

INLINE void release(env_t *env, co_rwlock_t *lock, spin_t *held)
{
    lock->holders--;
    store_relaxed(&lock->writer, NULL);
    if (unlikely(lock->queue.waiters.first) && !lock->successor)
        grant(env, lock, held);
    else
        spin_drop(held);
}

/* Passes on the wake that `co` may have had. Readers may also have been waiting only for `co`. */
static void give_up(routine_t *co, void *arg)
{
    co_rwlock_t *lock = arg;
    spin_t *held = waitq_lock(co->env, &lock->queue);
    lock->contenders--;
    if (lock->successor == co)
        lock->successor = NULL;
    grant(co->env, lock, held);
}

static void reader_give_back(routine_t *co, void *arg)
{
    co_rwlock_t *lock = arg;
    if (co->ctx.result)
        give_up(co, lock);
    else
        release(co->env, lock, waitq_lock(co->env, &lock->queue));
}

/* Counts a barge, and returns whether it is allowed. The clock costs more than the lock does, so
 * this reads it at intervals that double up to BARGES_PER_LOOK. */
INLINE bool may_barge(co_rwlock_t *lock)
{
    uint32_t count = lock->barges++;
    bool looks = count % BARGES_PER_LOOK == 0 || (count & (count - 1)) == 0;
    if (unlikely(looks) && deadline_passed(lock->barging_ends))
        lock->barging_ends = AT_ONCE;
    return lock->barging_ends != AT_ONCE;
}

/* Returns whether a caller that is not in the queue may take the rwlock now. */
INLINE bool may_enter(co_rwlock_t *lock, const void *mode)
{
    if (!can_take(lock, mode))
        return false;
    if (lock->successor)
        return mode == WRITER && may_barge(lock);
    return likely(!lock->queue.waiters.first) || !waitq_peek(&lock->queue.waiters, NULL);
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

/* Queues until the caller has the rwlock for writing, and drops `held`. */
static int wait_to_write(routine_t *co, co_rwlock_t *lock, spin_t *held, const char *what,
                         int64_t deadline)
{
    if (unlikely(!object_cleanup_push(co, give_up, lock)))
        return object_leave(held, ENOMEM);
    struct list *queue = &lock->queue.waiters;
    void *barging_ends = (void *)(intptr_t)deadline_after(BARGING_TIME);
    int error = wait_on(co->env, queue, held, what, deadline, barging_ends);
    while (!error) {
        held = waitq_lock(co->env, &lock->queue);
        lock->successor = NULL;
        if (can_take(lock, WRITER)) {
            lock->contenders--;
            take(lock, co, WRITER);
            spin_drop(held);
            break;
        }
        error = wait_on_first(co->env, queue, held, what, deadline, barging_ends);
    }
    cleanup_pop(co);
    return error;
}

static NOINLINE int contend(env_t *env, co_rwlock_t *lock, spin_t *held, void *mode,
                            const char *what, co_time_t timeout)
{
    routine_t *co = env->current;
    if (is_writer(lock, co))
        return object_leave(held, EDEADLK);
    if (!timeout)
        return object_leave(held, ETIMEDOUT);
    held = spin_for_writer(env, lock, held);
    if (may_enter(lock, mode)) {
        take(lock, co, mode);
        return object_leave(held, 0);
    }
    lock->contenders++;
    int error = mode == WRITER ? wait_to_write(co, lock, held, what, deadline_after(timeout))
                               : wait_for_grant(env, &lock->queue, held, what, timeout, NULL,
                                                reader_give_back);
    if (unlikely(error))
        give_up(co, lock);
    return error;
}

INLINE int acquire(co_rwlock_t *lock, void *mode, const char *what, co_time_t timeout)
{
    OBJECT_ENTER(lock);
    if (unlikely(!can_take(lock, mode)) || (unlikely(lock->contenders) && !may_enter(lock, mode)))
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
