#include "base/kthread.h"

#include "base/clock.h"
#include "base/sys.h"

#include <linux/futex.h>

int kthread_start(enum kthread_kind kind, void *(*fn)(void *), void *arg, pthread_t *thread)
{
    int saved_errno = errno;
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, kind == KTHREAD_HELPER ? &all : NULL, &mask);
    int error = pthread_create(thread, NULL, fn, arg);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (!error && kind == KTHREAD_HELPER)
        pthread_detach(*thread);
    errno = saved_errno;
    return error;
}

void kthread_sleep(uint32_t *word, uint32_t value, int64_t deadline)
{
    struct timespec until = timespec_from_ns(deadline);
    sys(futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, deadline == NEVER ? NULL : &until, NULL,
        FUTEX_BITSET_MATCH_ANY);
}

void kthread_wake(uint32_t *word)
{
    sys(futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}
