/* These hooks are for pthread mutexes. */
#include "hook/mutex.h"

#include "base/pool.h"
#include "hook/contend.h"
#include "hook/layout.h"
#include "hook/owner.h"

#include <string.h>

/* The ABI fixes where the type is, since programs' static initialisers spell it out. */
enum {
    KIND_TYPE = PTHREAD_MUTEX_RECURSIVE | PTHREAD_MUTEX_ERRORCHECK | PTHREAD_MUTEX_ADAPTIVE_NP,
};

/* A mutex that records its owning thread also needs the tag of the coroutine that holds it. The tag
 * goes where an adaptive mutex counts its spins. If libc's layout is unknown, it goes in one of
 * these records, which only the holder's thread uses. */
struct hold {
    struct hold *next;
    const pthread_mutex_t *mutex;
    int thread; /* another in the child of a fork, where libc no longer sees it as the holder */
    uint32_t tag;
    unsigned depth;
};
static THREAD_LOCAL struct hold *holds;

static NO_TSAN int kind_of(const pthread_mutex_t *mutex)
{
    return mutex->__data.__kind;
}

static bool checks_owner(int kind)
{
    return (kind & KIND_TYPE) == PTHREAD_MUTEX_RECURSIVE ||
           (kind & KIND_TYPE) == PTHREAD_MUTEX_ERRORCHECK;
}

/* Says whether the mutex must be unlocked on the thread that locked it, as robust and priority
 * mutexes must. */
INLINE bool is_thread_bound(int kind)
{
    return kind && (checks_owner(kind) || kind & ~(KIND_TYPE | layout.mutex_plain_bits));
}

static struct hold **hold_find(const pthread_mutex_t *mutex)
{
    struct hold **at = &holds;
    while (*at && ((*at)->mutex != mutex || (*at)->thread != owner_thread()))
        at = &(*at)->next;
    return at;
}

static COLD bool hold_add(const pthread_mutex_t *mutex)
{
    struct hold **at = hold_find(mutex);
    if (!*at && (*at = pool_alloc(sizeof **at)))
        **at = (struct hold){.mutex = mutex, .thread = owner_thread(), .tag = owner_tag()};
    return *at && ++(*at)->depth;
}

static COLD void hold_remove(const pthread_mutex_t *mutex)
{
    struct hold **at = hold_find(mutex), *hold = *at;
    if (hold && !--hold->depth) {
        *at = hold->next;
        pool_free(hold, sizeof *hold);
    }
}

/* Returns where the holder's tag is, or NULL unless this thread is known to hold the mutex. */
static NO_TSAN const void *tag_of(const pthread_mutex_t *mutex)
{
    if (likely(layout.mutex_takes_tag))
        return load_relaxed(&mutex->__data.__owner) == owner_thread() ? &mutex->__data.__spins
                                                                      : NULL;
    const struct hold *hold = *hold_find(mutex);
    return hold ? &hold->tag : NULL;
}

static NO_TSAN bool held_by_sibling(const pthread_mutex_t *mutex)
{
    const void *tag = is_thread_bound(kind_of(mutex)) ? tag_of(mutex) : NULL;
    return tag && memcmp(tag, &(uint32_t){owner_tag()}, sizeof(uint32_t)) != 0;
}

static bool held_by_caller(void *mutex)
{
    return checks_owner(kind_of(mutex)) && tag_of(mutex) && !held_by_sibling(mutex);
}

NO_TSAN void mutex_tag(pthread_mutex_t *mutex)
{
    uint32_t tag = owner_tag();
    if (layout.mutex_takes_tag && is_thread_bound(kind_of(mutex)) && mutex->__data.__count <= 1)
        memcpy(&mutex->__data.__spins, &tag, sizeof tag);
}

static NOINLINE int note_locked(pthread_mutex_t *mutex, int result)
{
    if ((result && result != EOWNERDEAD) || !is_thread_bound(kind_of(mutex)))
        return result;
    if (!layout.mutex_takes_tag && !hold_add(mutex)) {
        REAL(pthread_mutex_unlock)(mutex);
        return EAGAIN;
    }
    mutex_tag(mutex);
    task_pin(1);
    return result;
}

static NOINLINE void note_unlocked(const pthread_mutex_t *mutex)
{
    task_pin(-1);
    if (unlikely(holds))
        hold_remove(mutex);
}

INLINE int mutex_try(pthread_mutex_t *mutex)
{
    if (likely(!is_thread_bound(kind_of(mutex))))
        return REAL(pthread_mutex_trylock)(mutex);
    if (io_parks() && held_by_sibling(mutex))
        return EBUSY;
    return note_locked(mutex, REAL(pthread_mutex_trylock)(mutex));
}

static int mutex_attempt(void *mutex)
{
    int result = mutex_try(mutex);
    return result == EBUSY && held_by_caller(mutex) ? EDEADLK : result;
}

/* Another thread may unlock the mutex inside libc's pthread_cond_wait, or by dying. */
static bool mutex_needs_polling(void *mutex)
{
    return !tag_of(mutex);
}

static const struct lock_ops mutex_ops = {.what = "pthread mutex",
                                          .attempt = mutex_attempt,
                                          .needs_polling = mutex_needs_polling,
                                          .may_be_held = held_by_caller};

EXPORT int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    return lock_try_is_refused(&mutex_ops, mutex) ? EBUSY : mutex_try(mutex);
}

EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (io_parks())
        return lock_acquire(&mutex_ops, mutex);
    if (likely(!is_thread_bound(kind_of(mutex))))
        return REAL(pthread_mutex_lock)(mutex);
    return note_locked(mutex, REAL(pthread_mutex_lock)(mutex));
}

EXPORT int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                   const struct timespec *time)
{
    if (io_parks())
        return lock_acquire_until(&mutex_ops, mutex, clock, time);
    return note_locked(mutex, REAL(pthread_mutex_clocklock)(mutex, clock, time));
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
    if (io_parks())
        return lock_acquire_until(&mutex_ops, mutex, CLOCK_REALTIME, time);
    return note_locked(mutex, REAL(pthread_mutex_timedlock)(mutex, time));
}

EXPORT int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    bool pinned = is_thread_bound(kind_of(mutex));
    if (unlikely(pinned) && io_parks() && held_by_sibling(mutex))
        return EPERM;
    int result = REAL(pthread_mutex_unlock)(mutex);
    if (unlikely(pinned) && !result)
        note_unlocked(mutex);
    lock_wake(mutex, 1);
    return result;
}
