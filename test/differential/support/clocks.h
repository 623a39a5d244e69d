/* Times, in the forms that libc's calls take. */
#ifndef TEST_DIFFERENTIAL_CLOCKS_H
#define TEST_DIFFERENTIAL_CLOCKS_H

#include <stdint.h>
#include <time.h>

/* Longer than any test may run: for waits that must end some other way. */
enum { LONG_MS = 3600 * 1000 };

static inline int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline struct timespec span_ms(int ms)
{
    return (struct timespec){ms / 1000, ms % 1000 * 1000000L};
}

/* The time `ms` from now. It is static, and valid until the next call. */
static inline const struct timespec *in_ms(clockid_t clock, int ms)
{
    static struct timespec when;
    clock_gettime(clock, &when);
    int64_t ns = when.tv_nsec + ms * 1000000LL;
    when.tv_sec += ns / 1000000000;
    when.tv_nsec = ns % 1000000000;
    return &when;
}

#endif
