/* These hooks are for POSIX semaphores. */
#include "core/thread.h"
#include "hook/contend.h"
#include "hook/layout.h"

#include <semaphore.h>

static int semaphore_attempt(void *semaphore)
{
    int saved_errno = errno;
    int result = sem_trywait(semaphore) ? errno : 0;
    errno = saved_errno;
    return result == EAGAIN ? EBUSY : result;
}

static bool semaphore_needs_polling(void *semaphore)
{
    return layout_flag_is_set(layout.semaphore_shared, semaphore, true);
}

static const struct lock_ops semaphore_ops = {.what = "semaphore",
                                              .attempt = semaphore_attempt,
                                              .needs_polling = semaphore_needs_polling,
                                              .interruptible = true};

static int wait_end_in_libc(int result)
{
    int error = thread_wait_end(result ? errno : 0);
    return (int)sys_to_libc(-error);
}

#define HOOK_WAIT(name, parameters, arguments, parked)                                             \
    HOOK_EITHER(int, name, parameters, -(parked),                                                  \
                (thread_wait_begin(semaphore), wait_end_in_libc(REAL(name) arguments)))

HOOK_WAIT(sem_wait, (sem_t * semaphore), (semaphore), lock_acquire(&semaphore_ops, semaphore))
HOOK_WAIT(sem_timedwait, (sem_t * semaphore, const struct timespec *time), (semaphore, time),
          lock_acquire_until(&semaphore_ops, semaphore, CLOCK_REALTIME, time))
HOOK_WAIT(sem_clockwait, (sem_t * semaphore, clockid_t clock, const struct timespec *time),
          (semaphore, clock, time), lock_acquire_until(&semaphore_ops, semaphore, clock, time))

EXPORT int sem_post(sem_t *semaphore)
{
    int result = REAL(sem_post)(semaphore);
    lock_wake(semaphore, 1);
    return result;
}
