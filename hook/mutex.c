/* pthread mutexes and condition variables. The fields read here are fixed by glibc's ABI, since
 * programs' static initialisers spell them out. */
#include "hook/callback.h"
#include "hook/contend.h"

#include <string.h>

#define REAL_COND(name) REAL_VERSION(name, SINCE_X86("GLIBC_2.3.2"))
#define SHARED_COND_POLL (5 * MILLISECOND)
#define REFUSED_WAIT_PAUSE MILLISECOND

enum {
    KIND_TYPE = 3,
    KIND_ROBUST_OR_PRIORITY = 16 | 32 | 64,
    KIND_SHARED = 128,
    COND_SHARED = 1,
    COND_MONOTONIC = 2,
};

static NO_TSAN int kind_of(const pthread_mutex_t *mutex)
{
    return mutex->__data.__kind;
}

static bool checks_owner(int kind)
{
    return (kind & KIND_TYPE) == PTHREAD_MUTEX_RECURSIVE ||
           (kind & KIND_TYPE) == PTHREAD_MUTEX_ERRORCHECK;
}

/* Whether it must be unlocked on the thread that locked it. */
INLINE bool knows_thread(int kind)
{
    return checks_owner(kind) || kind & KIND_ROBUST_OR_PRIORITY;
}

static NO_TSAN bool held_by_this_thread(const pthread_mutex_t *mutex)
{
    return load_relaxed(&mutex->__data.__owner) == owner_thread();
}

/* The owner's tag goes where an adaptive mutex counts its spins. */
static NO_TSAN bool held_by_neighbour(const pthread_mutex_t *mutex)
{
    uint32_t tag = owner_tag();
    return knows_thread(kind_of(mutex)) && held_by_this_thread(mutex) &&
           memcmp(&mutex->__data.__spins, &tag, sizeof tag) != 0;
}

static NO_TSAN void tag_as_ours(pthread_mutex_t *mutex)
{
    uint32_t tag = owner_tag();
    if (knows_thread(kind_of(mutex)) && mutex->__data.__count <= 1)
        memcpy(&mutex->__data.__spins, &tag, sizeof tag);
}

static NOINLINE int note_locked(pthread_mutex_t *mutex, int result)
{
    if ((!result || result == EOWNERDEAD) && knows_thread(kind_of(mutex))) {
        tag_as_ours(mutex);
        task_pin(1);
    }
    return result;
}

EXPORT int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (likely(!knows_thread(kind_of(mutex))))
        return REAL(pthread_mutex_trylock)(mutex);
    if (io_parks() && held_by_neighbour(mutex))
        return EBUSY;
    return note_locked(mutex, REAL(pthread_mutex_trylock)(mutex));
}

static int mutex_attempt(void *mutex)
{
    int result = pthread_mutex_trylock(mutex);
    bool our_own = result == EBUSY && checks_owner(kind_of(mutex)) && held_by_this_thread(mutex) &&
                   !held_by_neighbour(mutex);
    return our_own ? EDEADLK : result;
}

/* Another thread may let go inside libc's pthread_cond_wait, or by dying. */
static bool mutex_needs_polling(void *mutex)
{
    return !held_by_this_thread(mutex);
}

static const struct contest mutex_contest = {"pthread mutex", mutex_attempt, mutex_needs_polling,
                                             ADDRESS_ANY, false};

EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (io_parks()) {
        int result = mutex_attempt(mutex);
        return likely(result != EBUSY) ? result : contend(&mutex_contest, mutex, NEVER);
    }
    if (likely(!knows_thread(kind_of(mutex))))
        return REAL(pthread_mutex_lock)(mutex);
    return note_locked(mutex, REAL(pthread_mutex_lock)(mutex));
}

EXPORT int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                   const struct timespec *time)
{
    if (io_parks())
        return contend_until(&mutex_contest, mutex, clock, time);
    return note_locked(mutex, REAL(pthread_mutex_clocklock)(mutex, clock, time));
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
    if (io_parks())
        return contend_until(&mutex_contest, mutex, CLOCK_REALTIME, time);
    return note_locked(mutex, REAL(pthread_mutex_timedlock)(mutex, time));
}

EXPORT int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    bool pinned = knows_thread(kind_of(mutex));
    if (unlikely(pinned) && io_parks() && held_by_neighbour(mutex))
        return EPERM;
    int result = REAL(pthread_mutex_unlock)(mutex);
    if (unlikely(pinned) && !result)
        task_pin(-1);
    contest_wake(mutex, ADDRESS_ANY, 1);
    return result;
}

/* With both kinds of waiter, one of each wakes. Callers must allow for spurious wake-ups anyway. */
EXPORT int pthread_cond_signal(pthread_cond_t *cond)
{
    contest_wake(cond, ADDRESS_ANY, 1);
    return REAL_COND(pthread_cond_signal)(cond);
}

EXPORT int pthread_cond_broadcast(pthread_cond_t *cond)
{
    contest_wake(cond, ADDRESS_ANY, INT32_MAX);
    return REAL_COND(pthread_cond_broadcast)(cond);
}

static NO_TSAN unsigned cond_flags(const pthread_cond_t *cond)
{
    return load_relaxed(&cond->__data.__wrefs);
}

static int cond_park(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                     const struct timespec *time)
{
    if (!clock_is_supported(clock) || (time && !nanoseconds_valid(time)))
        return EINVAL;
    routine_t *co = routine_peek();
    int64_t deadline = time ? deadline_at(clock, time) : NEVER, until = NEVER;
    /* Most callers loop without looking at the result. So a wait that cancellation would refuse
     * still lets go of the mutex for a moment, or the condition could never come true. */
    int refusal = wait_check(co);
    if (refusal || cond_flags(cond) & COND_SHARED)
        until = deadline_after(refusal ? REFUSED_WAIT_PAUSE : SHARED_COND_POLL);
    bool shielded = co->shielded;
    co->shielded |= refusal != 0;
    int error = address_enlist(co->env, cond, ADDRESS_ANY, "pthread cond",
                               max_of(min_of(until, deadline), 1));
    int relock = pthread_mutex_unlock(mutex);
    if (relock && !error && address_retract(co->env))
        contest_wake(cond, ADDRESS_ANY, 1);
    if (!relock && !error)
        error = wait_park(co->env);
    else if (!relock && error == ENOMEM)
        co_sched_yield();
    co->shielded = shielded;
    if (relock || (relock = pthread_mutex_lock(mutex)))
        return relock;
    if (!error)
        return 0;
    return (error = wait_check(co)) ? error : deadline_passed(deadline) ? ETIMEDOUT : 0;
}

/* libc is about to unlock and relock where no hook sees it. The wake sets a waiter polling. */
#define COND_BLOCK(mutex, call)                                                                    \
    (__extension__({                                                                               \
        contest_wake(mutex, ADDRESS_ANY, 1);                                                       \
        int result_ = call;                                                                        \
        if (result_ != EPERM)                                                                      \
            tag_as_ours(mutex);                                                                    \
        result_;                                                                                   \
    }))

EXPORT int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    if (io_parks())
        return cond_park(cond, mutex, CLOCK_MONOTONIC, NULL);
    return COND_BLOCK(mutex, REAL_COND(pthread_cond_wait)(cond, mutex));
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *time)
{
    if (io_parks())
        return cond_park(cond, mutex,
                         cond_flags(cond) & COND_MONOTONIC ? CLOCK_MONOTONIC : CLOCK_REALTIME,
                         time);
    return COND_BLOCK(mutex, REAL_COND(pthread_cond_timedwait)(cond, mutex, time));
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                                  const struct timespec *time)
{
    if (io_parks())
        return cond_park(cond, mutex, clock, time);
    return COND_BLOCK(mutex, REAL(pthread_cond_clockwait)(cond, mutex, clock, time));
}
