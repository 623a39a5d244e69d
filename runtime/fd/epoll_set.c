/* A timerfd ends each sleep, because epoll's own timeout counts milliseconds, runs late by a
 * thousandth of its length, and programs the hardware timer for every sleep. */
#include "fd/epoll_set.h"

#include "base/clock.h"
#include "base/sys.h"
#include "fd/fd.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#define WAKE_EVENT UINT64_MAX
#define TIMER_EVENT (UINT64_MAX - 1)
/* Lets neighbouring timers share a wake-up, and is less than nanosleep allows itself. */
#define TIMER_SLACK (25 * MICROSECOND)

long epoll_set_control(struct epoll_set *set, int operation, int fd, uint32_t events, uint64_t data)
{
    struct epoll_event event = {.events = events | EPOLLET, .data.u64 = data};
    return sys(epoll_ctl, load_relaxed(&set->epoll_fd), operation, fd, &event);
}

bool epoll_set_open(struct epoll_set *set, env_t *env)
{
    int *wake_fd = &env->post.wake_fd;
    set->epoll_fd = set->timer_fd = -1;
    store_relaxed(wake_fd, -1);
    set->timer_due = NEVER;
    /* Each write and each expiry is a new edge, so neither is ever read. */
    if (fd_own(&set->epoll_fd, sys(epoll_create1, EPOLL_CLOEXEC)) &&
        fd_own(wake_fd, sys(eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK)) &&
        fd_own(&set->timer_fd, sys(timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC)) &&
        !epoll_set_control(set, EPOLL_CTL_ADD, *wake_fd, EPOLLIN, WAKE_EVENT) &&
        !epoll_set_control(set, EPOLL_CTL_ADD, set->timer_fd, EPOLLIN, TIMER_EVENT))
        return true;
    epoll_set_close(set, env, true);
    return false;
}

void epoll_set_close(struct epoll_set *set, env_t *env, bool intact)
{
    store_ordered(&env->post.asleep, ENV_AWAKE);
    for (unsigned tries = 0; load_ordered(&env->post.nudgers);)
        spin_pause(&tries);
    fd_disown(&set->epoll_fd, intact);
    fd_disown(&env->post.wake_fd, intact);
    fd_disown(&set->timer_fd, intact);
}

static bool descriptor_lost(long result)
{
    return result == -EBADF || result == -EINVAL;
}

inline long epoll_set_alarm(struct epoll_set *set, int64_t until)
{
    /* A timer that is set too early stays so: one early wake-up is cheaper than many calls. */
    if (until >= set->timer_due)
        return 0;
    int64_t expiry = min_of(until, NEVER - TIMER_SLACK) + TIMER_SLACK;
    struct itimerspec setting = {.it_value = timespec_from_ns(expiry)};
    long error =
        sys(timerfd_settime, load_relaxed(&set->timer_fd), TFD_TIMER_ABSTIME, &setting, NULL);
    if (!error)
        set->timer_due = until;
    return error;
}

int epoll_set_wait(struct epoll_set *set, int64_t until)
{
    int timeout_ms = 0;
    if (until != AT_ONCE) {
        long error = epoll_set_alarm(set, until);
        if (descriptor_lost(error))
            return -1;
        timeout_ms = error ? 1 : -1;
    }
    long count = sys(epoll_pwait, load_relaxed(&set->epoll_fd), set->events, EPOLL_SET_BATCH,
                     timeout_ms, NULL, sizeof(signal_set));
    if (unlikely(count < 0))
        return descriptor_lost(count) ? -1 : 0;
    for (long i = count; i--;) {
        if (likely(set->events[i].data.u64 < TIMER_EVENT))
            continue;
        if (set->events[i].data.u64 == TIMER_EVENT)
            set->timer_due = NEVER;
        set->events[i] = set->events[--count];
    }
    return (int)count;
}
