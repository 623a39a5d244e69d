/* These hooks are for pthread condition variables. A coroutine parks on the address, and a thread
 * waits inside libc. */
#include "core/reentry.h"
#include "core/thread.h"
#include "core/wait.h"
#include "hook/contend.h"
#include "hook/layout.h"
#include "hook/mutex.h"

#define REAL_COND(name) REAL_VERSION(name, SINCE_X86("GLIBC_2.3.2"))
#define SHARED_COND_POLL (5 * MILLISECOND)

/* With both kinds of waiter, one of each wakes. Callers must allow for spurious wake-ups anyway. */
EXPORT int pthread_cond_signal(pthread_cond_t *cond)
{
    lock_wake(cond, 1);
    return REAL_COND(pthread_cond_signal)(cond);
}

EXPORT int pthread_cond_broadcast(pthread_cond_t *cond)
{
    lock_wake(cond, INT32_MAX);
    return REAL_COND(pthread_cond_broadcast)(cond);
}

/* If the cond's flag was not found, the time shows which clock is meant, since the two clocks are
 * decades apart. */
static clockid_t cond_clock(const pthread_cond_t *cond, const struct timespec *until)
{
    bool monotonic = layout.cond_monotonic.mask || !until
                         ? layout_flag_is_set(layout.cond_monotonic, cond, false)
                         : until->tv_sec < time(NULL) / 2 + clock_now() / SECOND / 2;
    return monotonic ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

static int cond_park(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                     const struct timespec *time)
{
    if (!clock_is_supported(clock) || (time && !nanoseconds_valid(time)))
        return EINVAL;
    routine_t *co = routine_peek();
    int64_t deadline = time ? deadline_at(clock, time) : NEVER, until = NEVER;
    if (layout_flag_is_set(layout.cond_shared, cond, true))
        until = deadline_after(SHARED_COND_POLL);
    int error = address_enlist(co->env, cond, ADDRESS_ANY, "pthread cond",
                               max_of(min_of(until, deadline), 1));
    int relock = pthread_mutex_unlock(mutex);
    if (relock && !error && address_retract(co->env))
        lock_wake(cond, 1);
    if (!relock && !error)
        error = wait_park(co->env);
    else if (!relock && error == ENOMEM)
        yield_implicitly();
    if (relock || (relock = pthread_mutex_lock(mutex)))
        return relock;
    if (!error)
        return 0;
    return (error = wait_check(co)) ? error : deadline_passed(deadline) ? ETIMEDOUT : 0;
}

/* libc is about to unlock and relock where no hook sees it. The wake makes a parked waiter start
 * polling. */
#define COND_BLOCK(cond, mutex, call)                                                              \
    (__extension__({                                                                               \
        lock_wake(mutex, 1);                                                                       \
        thread_wait_begin(cond);                                                                   \
        int result_ = thread_wait_end(call);                                                       \
        if (result_ != EPERM)                                                                      \
            mutex_tag(mutex);                                                                      \
        result_;                                                                                   \
    }))

EXPORT int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    if (io_parks())
        return cond_park(cond, mutex, CLOCK_MONOTONIC, NULL);
    return COND_BLOCK(cond, mutex, REAL_COND(pthread_cond_wait)(cond, mutex));
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *time)
{
    if (io_parks())
        return cond_park(cond, mutex, cond_clock(cond, time), time);
    return COND_BLOCK(cond, mutex, REAL_COND(pthread_cond_timedwait)(cond, mutex, time));
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                                  const struct timespec *time)
{
    if (io_parks())
        return cond_park(cond, mutex, clock, time);
    return COND_BLOCK(cond, mutex, REAL(pthread_cond_clockwait)(cond, mutex, clock, time));
}
