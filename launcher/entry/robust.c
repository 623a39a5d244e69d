/* Robust mutexes, and those that inherit priority and are shared between processes. The kernel must
 * know the holder of one: it frees the lock when the holder is killed, and hands it to threads of
 * other processes. libc writes the thread's id into the lock without a system call, so these
 * wrappers bind the thread, and give libc its kernel thread's id for as long as the call takes. */
#include "base/real.h"
#include "launcher/process/dissolve.h"
#include "launcher/thread/boundary.h"
#include "launcher/thread/carrier.h"

#include <linux/futex.h>
#include <pthread.h>

#define REAL_COND(name) REAL_VERSION(name, "GLIBC_2.3.2")

/* Processes built against different versions of glibc share mutexes, so these bits cannot change.
 * glibc sets KIND_SHARED in every robust mutex. */
enum { KIND_ROBUST = 16, KIND_INHERITS_PRIORITY = 32, KIND_SHARED = 128 };

INLINE bool concerns_kernel(const pthread_mutex_t *mutex)
{
    int kind = load_relaxed(&mutex->__data.__kind);
    return unlikely(kind & KIND_SHARED) && kind & (KIND_ROBUST | KIND_INHERITS_PRIORITY);
}

/* Returns the id that libc had for the thread, or 0 if nothing has changed. */
static int id_lend(const pthread_mutex_t *mutex)
{
    struct thread *self = thread_self ? thread_self : dissolved_thread();
    if (!self)
        return 0;
    /* The kernel knows the main thread's id and its list of robust mutexes already. */
    bool is_leader = self->id == threads.process_id;
    if (is_leader ? !(mutex->__data.__kind & KIND_INHERITS_PRIORITY)
                  : (load_relaxed(&mutex->__data.__lock) & FUTEX_TID_MASK) == self->id)
        return 0;
    if (!load_acquire(&self->own) && entry_outside && thread_self)
        trap_with(ENTRY_BIND);
    if (!load_acquire(&self->own) || (!is_leader && !self->id_word))
        return 0;
    self->id_lent++;
    return is_leader ? self->id : (int)exchange(self->id_word, self->own->id);
}

static void id_return(int former)
{
    struct thread *self = thread_self ? thread_self : dissolved_thread();
    if (former && self) {
        self->id_lent--;
        if (self->id_word)
            store_relaxed(self->id_word, former);
    }
}

#define WRAP(name, real, parameters, arguments)                                                    \
    static NOINLINE int name##_as_kernel_thread parameters                                         \
    {                                                                                              \
        int former = id_lend(mutex), result = real(name) arguments;                                \
        id_return(former);                                                                         \
        return result;                                                                             \
    }                                                                                              \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        return concerns_kernel(mutex) ? name##_as_kernel_thread arguments : real(name) arguments;  \
    }

WRAP(pthread_mutex_lock, REAL, (pthread_mutex_t * mutex), (mutex))
WRAP(pthread_mutex_trylock, REAL, (pthread_mutex_t * mutex), (mutex))
WRAP(pthread_mutex_unlock, REAL, (pthread_mutex_t * mutex), (mutex))
WRAP(pthread_mutex_timedlock, REAL, (pthread_mutex_t * mutex, const struct timespec *until),
     (mutex, until))
WRAP(pthread_mutex_clocklock, REAL,
     (pthread_mutex_t * mutex, clockid_t clock, const struct timespec *until),
     (mutex, clock, until))
WRAP(pthread_cond_wait, REAL_COND, (pthread_cond_t * cond, pthread_mutex_t *mutex), (cond, mutex))
WRAP(pthread_cond_timedwait, REAL_COND,
     (pthread_cond_t * cond, pthread_mutex_t *mutex, const struct timespec *until),
     (cond, mutex, until))
WRAP(pthread_cond_clockwait, REAL,
     (pthread_cond_t * cond, pthread_mutex_t *mutex, clockid_t clock, const struct timespec *until),
     (cond, mutex, clock, until))
