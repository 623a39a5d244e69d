/* Inside the runtime, time is an absolute deadline in nanoseconds on CLOCK_MONOTONIC, so that a
 * retry cannot stretch a timeout. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include "base/compiler.h"

#include <time.h>

#define NEVER INT64_MAX
/* This deadline is known to have passed, without a look at the clock. */
#define AT_ONCE 0
#define MICROSECOND 1000LL
#define MILLISECOND 1000000LL
#define SECOND 1000000000LL

INLINE bool timespec_valid(const struct timespec *time)
{
    return time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < SECOND;
}

/* Saturates at NEVER. */
INLINE int64_t timespec_to_ns(const struct timespec *time)
{
    return time->tv_sec >= NEVER / SECOND ? NEVER : time->tv_sec * SECOND + time->tv_nsec;
}

INLINE struct timespec timespec_from_ns(int64_t ns)
{
    return (struct timespec){ns / SECOND, ns % SECOND};
}

typedef int clock_reader(clockid_t clock, struct timespec *now);

/* This is libc's own clock_gettime. Timers are the kernel's, so they cannot follow a library such
 * as libfaketime that replaces it. */
extern INTERNAL clock_reader *clock_of_kernel;
/* This is the clock_gettime that the absolute times in calls go by, or NULL for the kernel's. */
extern INTERNAL clock_reader *clock_of_program;

INLINE int64_t clock_read_with(clock_reader *reader, clockid_t clock)
{
    struct timespec now;
    reader(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

INLINE int64_t clock_read(clockid_t clock)
{
    return clock_read_with(clock_of_kernel, clock);
}

INLINE int64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* A negative timeout never ends. */
INLINE int64_t deadline_after(int64_t timeout)
{
    if (timeout <= 0)
        return timeout ? NEVER : AT_ONCE;
    int64_t deadline;
    return __builtin_add_overflow(clock_now(), timeout, &deadline) ? NEVER : deadline;
}

/* Returns the deadline for a caller's absolute time on any clock, as that clock stands now. */
int64_t deadline_at(clockid_t clock, const struct timespec *time);

static inline bool deadline_passed(int64_t deadline)
{
    return deadline != NEVER && (deadline == AT_ONCE || clock_now() >= deadline);
}

static inline int64_t deadline_left(int64_t deadline)
{
    int64_t left = deadline - clock_now();
    return max_of(left, 0);
}

#endif
