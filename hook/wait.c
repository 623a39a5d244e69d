/* These hooks wait for several descriptors, for a time, or for another process's message. */
#include "base/linux.h"
#include "core/handler.h"
#include "core/loop.h"
#include "hook/hook.h"

#include <mqueue.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <threads.h>
#include <unistd.h>

#define LONG_SLEEP (10 * MILLISECOND)

void hook_before_sleep(int64_t duration)
{
    env_t *env = env_peek();
    if (env && !handler_depth && (duration < 0 || duration >= LONG_SLEEP))
        loop_rest(env);
}

/* The kernel writes back the time that is left, which libc hides. */
#define COPY_OF(timeout)                                                                           \
    ((timeout) ? &(struct timespec){(timeout)->tv_sec, (timeout)->tv_nsec} : NULL)

HOOK(int, ppoll,
     (struct pollfd fds[], nfds_t count, const struct timespec *timeout, const sigset_t *mask),
     (fds, count, timeout, mask), io_call(&SYS_CALL(ppoll, fds, count, COPY_OF(timeout), mask)))
HOOK_CHECKED(int, __ppoll_chk,
             (struct pollfd fds[], nfds_t count, const struct timespec *timeout,
              const sigset_t *mask, size_t capacity),
             count <= capacity / sizeof *fds, ppoll(fds, count, timeout, mask))
HOOK(int, pselect,
     (int limit, fd_set *readable, fd_set *writable, fd_set *urgent, const struct timespec *timeout,
      const sigset_t *mask),
     (limit, readable, writable, urgent, timeout, mask),
     io_call(&SYS_CALL(pselect6, limit, readable, writable, urgent, COPY_OF(timeout), &mask)))
HOOK(int, select,
     (int limit, fd_set *readable, fd_set *writable, fd_set *urgent, struct timeval *timeout),
     (limit, readable, writable, urgent, timeout),
     io_select_microseconds(limit, readable, writable, urgent, timeout))

HOOK_AS(int, epoll_wait, epoll_pwait,
        (int fd, struct epoll_event *events, int capacity, int timeout_ms),
        (fd, events, capacity, timeout_ms))
HOOK_AS(int, epoll_pwait, epoll_pwait,
        (int fd, struct epoll_event *events, int capacity, int timeout_ms, const sigset_t *mask),
        (fd, events, capacity, timeout_ms, mask))

/* glibc 2.34 has no such function, so there the hook makes the system call itself. */
EXPORT int epoll_pwait2(int fd, struct epoll_event *events, int capacity,
                        const struct timespec *timeout, const sigset_t *mask)
{
    if (!io_parks() && REAL(epoll_pwait2))
        return REAL(epoll_pwait2)(fd, events, capacity, timeout, mask);
    return (int)sys_to_libc(
        io_call(&SYS_CALL(epoll_pwait2, fd, events, capacity, timeout, mask, sizeof(signal_set))));
}

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *left)
{
    if (io_parks() && clock != CLOCK_THREAD_CPUTIME_ID)
        return (int)-io_sleep(clock, flags, time, left);
    hook_before_sleep(time && !(flags & TIMER_ABSTIME) ? timespec_to_ns(time) : 0);
    return REAL(clock_nanosleep)(clock, flags, time, left);
}

HOOK_EITHER(int, nanosleep, (const struct timespec *time, struct timespec *left),
            io_sleep(CLOCK_MONOTONIC, 0, time, left),
            (hook_before_sleep(time ? timespec_to_ns(time) : 0), REAL(nanosleep)(time, left)))

EXPORT int usleep(useconds_t microseconds)
{
    struct timespec time = timespec_from_ns(microseconds * MICROSECOND);
    return nanosleep(&time, NULL);
}

EXPORT unsigned sleep(unsigned seconds)
{
    struct timespec time = {seconds, 0};
    return nanosleep(&time, &time) ? time.tv_sec : 0;
}

EXPORT int thrd_sleep(const struct timespec *time, struct timespec *left)
{
    int error = clock_nanosleep(CLOCK_REALTIME, 0, time, left);
    return !error ? 0 : error == EINTR ? -1 : -2;
}

HOOK(int, sched_yield, (void), (), io_call(&SYS_CALL(sched_yield, 0)))

EXPORT void thrd_yield(void)
{
    sched_yield();
}

HOOK_AS(int, msgsnd, msgsnd, (int queue, const void *message, size_t size, int flags),
        (queue, message, size, flags))
HOOK_AS(ssize_t, msgrcv, msgrcv, (int queue, void *message, size_t size, long type, int flags),
        (queue, message, size, type, flags))
HOOK_AS(int, semop, semop, (int set, struct sembuf *operations, size_t count),
        (set, operations, count))
HOOK_AS(int, semtimedop, semtimedop,
        (int set, struct sembuf *operations, size_t count, const struct timespec *timeout),
        (set, operations, count, timeout))
HOOK_AS(int, mq_send, mq_timedsend,
        (mqd_t queue, const char *message, size_t size, unsigned priority),
        (queue, message, size, priority))
HOOK_AS(int, mq_timedsend, mq_timedsend,
        (mqd_t queue, const char *message, size_t size, unsigned priority,
         const struct timespec *until),
        (queue, message, size, priority, until))
HOOK_AS(ssize_t, mq_receive, mq_timedreceive,
        (mqd_t queue, char *message, size_t size, unsigned *priority),
        (queue, message, size, priority))
HOOK_AS(ssize_t, mq_timedreceive, mq_timedreceive,
        (mqd_t queue, char *message, size_t size, unsigned *priority, const struct timespec *until),
        (queue, message, size, priority, until))

/* std::future, std::atomic::wait and Rust's locks wait through this. */
EXPORT __attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
    struct sys_call call = {number, {0}};
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < count_of(call.arg); i++)
        call.arg[i] = va_arg(arguments, long);
    va_end(arguments);
    bool is_futex = number == SYS_futex || number == SYS_futex_wait || number == SYS_futex_waitv;
    if (!is_futex || !io_parks())
        return sys_to_libc(io_call(&call));
    /* Those callers cannot handle a failed wait, so it is never cancelled. */
    bool shielded = co_shield(true);
    long result = io_call(&call);
    co_shield(shielded);
    return sys_to_libc(result);
}
