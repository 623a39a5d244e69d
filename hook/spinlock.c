/* These hooks are for pthread spin locks. A waiter parks, since the holder may be a coroutine of
 * its thread. */
#include "hook/contend.h"

#include <pthread.h>

enum { SPINS = 100 };

static int spin_attempt(void *lock)
{
    for (int spins = 0; spins < SPINS; spins++, cpu_relax())
        if (!pthread_spin_trylock(lock))
            return 0;
    return EBUSY;
}

/* A waiter polls, since libc unlocks with a plain store, which the test for waiters may pass. */
static const struct lock_ops spin_ops = {.what = "pthread spin lock", .attempt = spin_attempt};

EXPORT int pthread_spin_lock(pthread_spinlock_t *lock)
{
    return io_parks() ? lock_acquire(&spin_ops, (void *)lock) : REAL(pthread_spin_lock)(lock);
}

EXPORT int pthread_spin_unlock(pthread_spinlock_t *lock)
{
    int result = REAL(pthread_spin_unlock)(lock);
    lock_wake((const void *)lock, 1);
    return result;
}
