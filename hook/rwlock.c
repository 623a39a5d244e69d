/* These hooks are for pthread rwlocks. libc knows a writer by its thread, and only libc knows which
 * holders are writers, so every holder stays on its thread. */
#include "hook/contend.h"
#include "hook/layout.h"
#include "hook/owner.h"

/* The writer puts its tag in the lock's padding, which serves only to give it EDEADLK. */
static uint64_t writer_tag(void)
{
    return (uint64_t)owner_thread() << 32 | owner_tag();
}

static NO_TSAN int note_locked(pthread_rwlock_t *lock, enum side side, int result)
{
    if (result)
        return result;
    if (side == SIDE_EXCLUSIVE && layout.rwlock_takes_tag)
        store_relaxed(&lock->__data.__pad2, writer_tag());
    task_pin(1);
    return 0;
}

static NO_TSAN bool written_by_caller(void *object)
{
    const pthread_rwlock_t *lock = object;
    return layout.rwlock_takes_tag && load_relaxed(&lock->__data.__pad2) == writer_tag();
}

static int read_try(pthread_rwlock_t *lock)
{
    return note_locked(lock, SIDE_SHARED, REAL(pthread_rwlock_tryrdlock)(lock));
}

static int write_try(pthread_rwlock_t *lock)
{
    return note_locked(lock, SIDE_EXCLUSIVE, REAL(pthread_rwlock_trywrlock)(lock));
}

static int read_attempt(void *lock)
{
    return written_by_caller(lock) ? EDEADLK : read_try(lock);
}

static int write_attempt(void *lock)
{
    return written_by_caller(lock) ? EDEADLK : write_try(lock);
}

static bool prefers_writers(const pthread_rwlock_t *lock)
{
    return layout_flag_is_set(layout.rwlock_prefers_writers, lock, false);
}

/* With writers preferred, a writer that times out inside libc also lets readers in. */
static bool rwlock_needs_polling(void *lock)
{
    return layout_flag_is_set(layout.rwlock_shared, lock, true) ||
           layout_flag_is_set(layout.rwlock_prefers_writers, lock, true);
}

/* A reader may lock again, and nothing records who the readers are. So a reader defers to a waiter
 * only while nobody at all holds the lock. */
static bool held_by_anyone(void *lock)
{
    if (write_try(lock))
        return true;
    pthread_rwlock_unlock(lock);
    return false;
}

#define RWLOCK_OPS(...)                                                                            \
    {.what = "pthread rwlock", .needs_polling = rwlock_needs_polling, __VA_ARGS__}

static const struct lock_ops write_ops =
    RWLOCK_OPS(.attempt = write_attempt, .may_be_held = written_by_caller);
static const struct lock_ops read_ops =
    RWLOCK_OPS(.attempt = read_attempt, .may_be_held = held_by_anyone, .side = SIDE_SHARED);
static const struct lock_ops read_after_writers_ops =
    RWLOCK_OPS(.attempt = read_attempt, .may_be_held = written_by_caller, .side = SIDE_SHARED,
               .writers_first = true);

static const struct lock_ops *ops_of(const pthread_rwlock_t *lock, enum side side)
{
    return side == SIDE_EXCLUSIVE  ? &write_ops
           : prefers_writers(lock) ? &read_after_writers_ops
                                   : &read_ops;
}

EXPORT int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
{
    return lock_try_is_refused(&write_ops, lock) ? EBUSY : write_try(lock);
}

EXPORT int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock)
{
    /* libc cannot see parked writers. */
    bool refused = prefers_writers(lock) ? lock_is_reserved(&read_after_writers_ops, lock)
                                         : lock_try_is_refused(&read_ops, lock);
    return refused ? EBUSY : read_try(lock);
}

#define HOOK_RWLOCK(name, parameters, arguments, side, clock, time)                                \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        return io_parks() ? lock_acquire_until(ops_of(lock, side), lock, clock, time)              \
                          : note_locked(lock, side, REAL(name) arguments);                         \
    }

#define HOOK_RWLOCKS(mode, side)                                                                   \
    HOOK_RWLOCK(pthread_rwlock_##mode, (pthread_rwlock_t * lock), (lock), side, CLOCK_REALTIME,    \
                NULL)                                                                              \
    HOOK_RWLOCK(pthread_rwlock_timed##mode,                                                        \
                (pthread_rwlock_t * lock, const struct timespec *time), (lock, time), side,        \
                CLOCK_REALTIME, time)                                                              \
    HOOK_RWLOCK(pthread_rwlock_clock##mode,                                                        \
                (pthread_rwlock_t * lock, clockid_t clock, const struct timespec *time),           \
                (lock, clock, time), side, clock, time)

HOOK_RWLOCKS(rdlock, SIDE_SHARED)
HOOK_RWLOCKS(wrlock, SIDE_EXCLUSIVE)

static NO_TSAN void writer_tag_clear(pthread_rwlock_t *lock)
{
    if (layout.rwlock_takes_tag && load_relaxed(&lock->__data.__pad2))
        store_relaxed(&lock->__data.__pad2, 0);
}

EXPORT int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    writer_tag_clear(lock);
    int result = REAL(pthread_rwlock_unlock)(lock);
    task_pin(-1);
    lock_wake(lock, SIDES);
    return result;
}
