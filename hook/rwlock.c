/* pthread rwlocks and spin locks, and POSIX semaphores. */
#include "core/handler.h"
#include "hook/callback.h"
#include "hook/contend.h"
#include "hook/signal.h"

#include <semaphore.h>

enum { READERS = 1, WRITERS = 2 };

static NO_TSAN bool written_by_this_thread(const pthread_rwlock_t *lock)
{
    return load_relaxed(&lock->__data.__cur_writer) == owner_thread();
}

/* The writer's tag goes in the padding. */
static NO_TSAN int note_written(pthread_rwlock_t *lock, int result)
{
    if (!result) {
        lock->__data.__pad2 = owner_tag();
        task_pin(1);
    }
    return result;
}

static NO_TSAN int unless_our_own(const pthread_rwlock_t *lock, int result)
{
    return result == EBUSY && written_by_this_thread(lock) && lock->__data.__pad2 == owner_tag()
               ? EDEADLK
               : result;
}

EXPORT int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
{
    return note_written(lock, REAL(pthread_rwlock_trywrlock)(lock));
}

static NO_TSAN bool prefers_writers(const pthread_rwlock_t *lock)
{
    return lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP;
}

/* libc cannot see parked writers. Where they come first, they are counted in the padding. */
EXPORT int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock)
{
    if (prefers_writers(lock) && load_ordered(&lock->__data.__pad3))
        return EBUSY;
    return REAL(pthread_rwlock_tryrdlock)(lock);
}

static int read_attempt(void *lock)
{
    return unless_our_own(lock, pthread_rwlock_tryrdlock(lock));
}

static int write_attempt(void *lock)
{
    return unless_our_own(lock, pthread_rwlock_trywrlock(lock));
}

static NO_TSAN bool rwlock_needs_polling(void *object)
{
    /* With writers preferred, one that times out inside libc also lets readers in. */
    const pthread_rwlock_t *lock = object;
    return lock->__data.__shared || lock->__data.__flags;
}

static const struct contest read_contest = {"pthread rwlock", read_attempt, rwlock_needs_polling,
                                            READERS, false};
static const struct contest write_contest = {"pthread rwlock", write_attempt, rwlock_needs_polling,
                                             WRITERS, false};

static void writer_leaves(routine_t *co, void *lock)
{
    (void)co;
    fetch_add(&((pthread_rwlock_t *)lock)->__data.__pad3, -1);
}

static int rwlock_contend(const struct contest *contest, pthread_rwlock_t *lock, clockid_t clock,
                          const struct timespec *time)
{
    routine_t *co = routine_peek();
    bool counted =
        contest->mask == WRITERS && prefers_writers(lock) && cleanup_push(co, writer_leaves, lock);
    if (counted)
        fetch_add(&lock->__data.__pad3, 1);
    int result = contend_until(contest, lock, clock, time);
    if (counted)
        cleanup_run(co);
    return result;
}

#define HOOK_RWLOCK(name, parameters, arguments, contest, clock, time)                             \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        if (io_parks())                                                                            \
            return rwlock_contend(&contest, lock, clock, time);                                    \
        int result = REAL(name) arguments;                                                         \
        return contest.mask == WRITERS ? note_written(lock, result) : result;                      \
    }

#define HOOK_RWLOCKS(mode, contest)                                                                \
    HOOK_RWLOCK(pthread_rwlock_##mode, (pthread_rwlock_t * lock), (lock), contest, CLOCK_REALTIME, \
                NULL)                                                                              \
    HOOK_RWLOCK(pthread_rwlock_timed##mode,                                                        \
                (pthread_rwlock_t * lock, const struct timespec *time), (lock, time), contest,     \
                CLOCK_REALTIME, time)                                                              \
    HOOK_RWLOCK(pthread_rwlock_clock##mode,                                                        \
                (pthread_rwlock_t * lock, clockid_t clock, const struct timespec *time),           \
                (lock, clock, time), contest, clock, time)

HOOK_RWLOCKS(rdlock, read_contest)
HOOK_RWLOCKS(wrlock, write_contest)

EXPORT int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    bool written = written_by_this_thread(lock);
    int result = REAL(pthread_rwlock_unlock)(lock);
    if (written) {
        task_pin(-1);
        contest_wake(lock, READERS, INT32_MAX);
    }
    contest_wake(lock, WRITERS, 1);
    return result;
}

EXPORT int pthread_spin_lock(pthread_spinlock_t *lock)
{
    if (!io_parks())
        return REAL(pthread_spin_lock)(lock);
    while (pthread_spin_trylock(lock))
        co_sched_yield();
    return 0;
}

static int semaphore_attempt(void *semaphore)
{
    int saved_errno = errno;
    int result = sem_trywait(semaphore) ? errno : 0;
    errno = saved_errno;
    return result == EAGAIN ? EBUSY : result;
}

/* After its 64-bit value, glibc's semaphore has a flag for being shared between processes. */
static NO_TSAN bool semaphore_needs_polling(void *semaphore)
{
    return ((const int *)semaphore)[2];
}

static const struct contest semaphore_contest = {"semaphore", semaphore_attempt,
                                                 semaphore_needs_polling, WOKEN_BY_HANDLERS, true};

HOOK(int, sem_wait, (sem_t * semaphore), (semaphore),
     -contend_until(&semaphore_contest, semaphore, CLOCK_REALTIME, NULL))
HOOK(int, sem_timedwait, (sem_t * semaphore, const struct timespec *time), (semaphore, time),
     -contend_until(&semaphore_contest, semaphore, CLOCK_REALTIME, time))
HOOK(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const struct timespec *time),
     (semaphore, clock, time), -contend_until(&semaphore_contest, semaphore, clock, time))

EXPORT int sem_post(sem_t *semaphore)
{
    int result = REAL(sem_post)(semaphore);
    if (!handler_depth)
        contest_wake(semaphore, ADDRESS_ANY, 1);
    else if (address_may_have_waiters(semaphore))
        env_request_all(REQUEST_CALL);
    return result;
}
