/* libc's locks stay libc's, so that threads and coroutines can share them. A coroutine tries the
 * lock, and parks on its address; the hook that unlocks it wakes that address. */
#ifndef HOOK_CONTEND_H
#define HOOK_CONTEND_H

#include "hook/hook.h"
#include "sync/address.h"

struct contest {
    const char *what;
    /* EBUSY means wait. */
    int (*attempt)(void *object);
    /* Whether it may be released where no hook sees it, so that a waiter must keep looking.
     * NULL if never. */
    bool (*needs_polling)(void *object);
    uint32_t mask;
    bool interruptible; /* by co_cancel and co_set_deadline */
};

/* Returns the attempt's result, ETIMEDOUT, or an interruptible wait's error. */
int contend(const struct contest *contest, void *object, int64_t deadline);

/* Attempts, and then contends until an absolute time on `clock`; NULL means no limit. */
int contend_until(const struct contest *contest, void *object, clockid_t clock,
                  const struct timespec *time);

/* Call after the read-modify-write that released the object. */
INLINE void contest_wake(const void *object, uint32_t mask, int count)
{
    if (unlikely(address_may_have_waiters(object)))
        address_wake(object, mask, count);
}

INLINE bool clock_is_supported(clockid_t clock)
{
    return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
}

INLINE bool nanoseconds_valid(const struct timespec *time)
{
    return time->tv_nsec >= 0 && time->tv_nsec < SECOND;
}

/* libc's locks name their owner by kernel thread. These tell one coroutine of it from another. */
int owner_thread(void);
uint32_t owner_tag(void);

#endif
