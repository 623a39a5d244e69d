/* These hooks turn C11's thread calls into the hooked pthread ones. */
#include "base/compiler.h"

#include <errno.h>
#include <pthread.h>
#include <threads.h>

static int c11_result(int error)
{
    return !error               ? thrd_success
           : error == EBUSY     ? thrd_busy
           : error == ETIMEDOUT ? thrd_timedout
                                : thrd_error;
}

/* glibc's C11 objects are its pthread ones, but its functions call each other unseen. */
#define HOOK_C11(name, parameters, call)                                                           \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        return c11_result(call);                                                                   \
    }

HOOK_C11(mtx_lock, (mtx_t * mutex), pthread_mutex_lock((void *)mutex))
HOOK_C11(mtx_trylock, (mtx_t * mutex), pthread_mutex_trylock((void *)mutex))
HOOK_C11(mtx_timedlock, (mtx_t * mutex, const struct timespec *until),
         pthread_mutex_timedlock((void *)mutex, until))
HOOK_C11(mtx_unlock, (mtx_t * mutex), pthread_mutex_unlock((void *)mutex))
HOOK_C11(cnd_signal, (cnd_t * cond), pthread_cond_signal((void *)cond))
HOOK_C11(cnd_broadcast, (cnd_t * cond), pthread_cond_broadcast((void *)cond))
HOOK_C11(cnd_wait, (cnd_t * cond, mtx_t *mutex), pthread_cond_wait((void *)cond, (void *)mutex))
HOOK_C11(cnd_timedwait, (cnd_t * cond, mtx_t *mutex, const struct timespec *until),
         pthread_cond_timedwait((void *)cond, (void *)mutex, until))

EXPORT int thrd_join(thrd_t thread, int *result)
{
    void *value;
    int error = pthread_join(thread, &value);
    if (!error && result)
        *result = (int)(intptr_t)value;
    return c11_result(error);
}

EXPORT void call_once(once_flag *once, void (*function)(void))
{
    pthread_once((pthread_once_t *)once, function);
}
