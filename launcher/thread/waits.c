#include "launcher/thread/waits.h"

#include "base/clock.h"
#include "io/io.h"
#include "launcher/thread/probe.h"

#include <limits.h>

static long sleep_checked(long clock, long flags, const struct timespec *time,
                          struct timespec *left)
{
    if (!probe_read(time, sizeof *time))
        return -EFAULT;
    struct timespec rest = *time;
    long result = io_sleep((clockid_t)clock, (int)flags, time, &rest);
    if (likely(result != -EINTR) || !left || flags & TIMER_ABSTIME)
        return result;
    if (!probe_write(left, sizeof *left))
        return -EFAULT;
    *left = rest;
    return result;
}

long nanosleep_call(struct sys_call *call)
{
    if (unlikely(!io_parks()))
        return io_call(call);
    return sleep_checked(CLOCK_MONOTONIC, 0, (void *)call->arg[0], (void *)call->arg[1]);
}

long checked_clock_nanosleep(const struct sys_call *call)
{
    const long *arg = call->arg;
    return io_parks() ? sleep_checked(arg[0], arg[1], (void *)arg[2], (void *)arg[3])
                      : io_call(call);
}

/* Makes a call that writes the time that is left back to its argument `index`. The kernel leaves a
 * timeout in read-only memory as it is. */
static long with_time_left(const struct sys_call *call, int index)
{
    static_assert(sizeof(struct timespec) == sizeof(struct timeval), "the argument may be either");
    struct timespec *given = (struct timespec *)call->arg[index];
    if (!given)
        return io_call(call);
    if (!probe_read(given, sizeof *given))
        return -EFAULT;
    struct timespec timeout = *given;
    struct sys_call ours = *call;
    ours.arg[index] = (long)&timeout;
    long result = io_call(&ours);
    if ((timeout.tv_sec != given->tv_sec || timeout.tv_nsec != given->tv_nsec) &&
        probe_write(given, sizeof *given))
        *given = timeout;
    return result;
}

/* Returns 0, or the error of a poll with these descriptors. */
static long descriptors_check(const struct sys_call *call)
{
    size_t count = (unsigned)call->arg[1];
    struct pollfd *fds = (struct pollfd *)call->arg[0];
    if (!count || likely(probe_read(fds, count * sizeof *fds) &&
                         probe_write(&fds->revents, sizeof fds->revents)))
        return 0;
    /* The kernel tests the count before the pointer. */
    return sys(poll, NULL, count, 0);
}

long poll_call(struct sys_call *call)
{
    long error = descriptors_check(call);
    if (error || unlikely(!io_parks()))
        return error ? error : io_call(call);
    /* Idle threads wait here, and io_call's frame would stay on their stacks. */
    return io_poll((struct pollfd *)call->arg[0], (unsigned)call->arg[1],
                   deadline_after((int)call->arg[2] * MILLISECOND), NULL);
}

long checked_ppoll(const struct sys_call *call)
{
    long error = descriptors_check(call);
    return error ? error : with_time_left(call, 2);
}

long checked_select(const struct sys_call *call)
{
    /* Programs get away with passing their descriptor limit along with an ordinary fd_set. */
    size_t size = round_up(min_of((unsigned)call->arg[0], FD_SETSIZE), LONG_WIDTH) / CHAR_BIT;
    for (int set = 1; set <= 3 && (int)call->arg[0] > 0; set++)
        if (!probe_optional(NULL, (void *)call->arg[set], size))
            return -EFAULT;
    return with_time_left(call, 4);
}

long select_call(struct sys_call *call)
{
    return checked_select(call);
}

long checked_epoll_pwait2(const struct sys_call *call)
{
    return probe_optional((void *)call->arg[3], NULL, sizeof(struct timespec)) ? io_call(call)
                                                                               : -EFAULT;
}
