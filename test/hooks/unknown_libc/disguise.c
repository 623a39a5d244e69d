/* Makes every check of libc's layout fail. libcorun.so makes those checks in a constructor that
 * runs before this file's, and until then these functions refuse their work. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

static bool started;
static int refusals;

__attribute__((constructor)) static void disguise_end(void)
{
    if (!refusals)
        abort();
    started = true;
}

#define REFUSED_AT_FIRST(name, parameters, arguments)                                              \
    int name parameters                                                                            \
    {                                                                                              \
        if (started)                                                                               \
            return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))arguments;                          \
        refusals++;                                                                                \
        return EINVAL;                                                                             \
    }

REFUSED_AT_FIRST(pthread_mutex_destroy, (pthread_mutex_t * mutex), (mutex))
REFUSED_AT_FIRST(pthread_rwlock_destroy, (pthread_rwlock_t * lock), (lock))
REFUSED_AT_FIRST(pthread_condattr_setpshared, (pthread_condattr_t * attr, int value), (attr, value))
REFUSED_AT_FIRST(pthread_condattr_setclock, (pthread_condattr_t * attr, clockid_t clock),
                 (attr, clock))
REFUSED_AT_FIRST(pthread_rwlockattr_setpshared, (pthread_rwlockattr_t * attr, int value),
                 (attr, value))
REFUSED_AT_FIRST(sem_init, (sem_t * semaphore, int shared, unsigned value),
                 (semaphore, shared, value))
