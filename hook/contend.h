/* libc's locks stay libc's, so that threads and coroutines can share them. A coroutine tries the
 * lock, and if it is taken joins its turnstile. The first there parks on the lock's address, and
 * the hook that unlocks it wakes that address. */
#ifndef HOOK_CONTEND_H
#define HOOK_CONTEND_H

#include "core/handler.h"
#include "hook/hook.h"
#include "hook/turnstile.h"
#include "sync/address.h"

/* This describes one kind of lock. */
struct lock_ops {
    const char *what;
    /* It takes the lock without blocking, and returns EBUSY if the caller must wait. */
    int (*attempt)(void *object);
    /* It says whether a release may pass no hook, so that a waiter must poll. NULL means yes. */
    bool (*needs_polling)(void *object);
    /* It says whether the caller may hold the lock already, and so must not queue behind a waiter.
     * NULL means no. */
    bool (*may_be_held)(void *object);
    enum side side;
    bool writers_first;
    bool interruptible; /* by co_cancel and co_set_deadline */
};

/* Says whether the caller must let another waiter go first. `turn` is NULL for a newcomer. */
bool lock_defers(const struct lock_ops *ops, void *object, const struct turn *turn);

/* Says whether a newcomer must leave the lock to a waiter, even if it is free. */
INLINE bool lock_is_reserved(const struct lock_ops *ops, void *object)
{
    return (unlikely(load_relaxed(&turnstile_overdue)) || ops->writers_first) &&
           lock_defers(ops, object, NULL);
}

/* Waits for the lock until an absolute time on `clock`; NULL means no limit. Returns the attempt's
 * result, ETIMEDOUT, EINVAL, or an interruptible wait's error. */
int lock_contend(const struct lock_ops *ops, void *object, clockid_t clock,
                 const struct timespec *time);

INLINE bool clock_is_supported(clockid_t clock)
{
    return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
}

INLINE bool nanoseconds_valid(const struct timespec *time)
{
    return time->tv_nsec >= 0 && time->tv_nsec < SECOND;
}

/* Tries the lock once, and calls lock_contend if it is taken. */
INLINE int lock_acquire_until(const struct lock_ops *ops, void *object, clockid_t clock,
                              const struct timespec *time)
{
    if (!clock_is_supported(clock))
        return EINVAL;
    int result = lock_is_reserved(ops, object) ? EBUSY : ops->attempt(object);
    return likely(result != EBUSY) ? result : lock_contend(ops, object, clock, time);
}

INLINE int lock_acquire(const struct lock_ops *ops, void *object)
{
    return lock_acquire_until(ops, object, CLOCK_MONOTONIC, NULL);
}

/* Says whether a call such as pthread_mutex_trylock must fail, for a waiter's sake. Now and then it
 * lets others run, since the caller may be spinning on the thread that the waiter needs. */
bool lock_refuses_try(const struct lock_ops *ops, void *object);

INLINE bool lock_try_is_refused(const struct lock_ops *ops, void *object)
{
    return unlikely(load_relaxed(&turnstile_overdue)) && lock_refuses_try(ops, object);
}

/* Call this after the read-modify-write that released the object. A signal handler may have
 * interrupted the holder of the address table's lock, so it leaves the wake to a loop. */
INLINE void lock_wake(const void *object, int count)
{
    if (likely(!address_may_have_waiters(object)))
        return;
    if (handler_depth)
        address_wake_later(object);
    else
        address_wake(object, ADDRESS_ANY, count);
}

#endif
