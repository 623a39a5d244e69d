/* Reaching another thread's thread-local variables and CPU clock. */
#ifndef LAUNCHER_THREAD_TLS_H
#define LAUNCHER_THREAD_TLS_H

#include "base/compiler.h"

#include <time.h>

/* Returns how far one of the caller's thread-local variables is from its thread pointer. */
INLINE ptrdiff_t tls_offset(const void *variable)
{
    /* Otherwise gcc folds the relocation into instructions for which the ABI does not allow it. */
    __asm__("" : "+r"(variable));
    return (intptr_t)variable - (intptr_t)__builtin_thread_pointer();
}

/* This is another thread's instance of one of our thread-local variables. */
#define TLS_OF(tls, variable) (*(typeof(&(variable)))((tls) + tls_offset(&(variable))))

/* The kernel's id of a CPU clock holds the complement of a thread's id above these bits. */
enum { CLOCK_SCHEDULED_TIME = 2, CLOCK_PER_THREAD = 4, CLOCK_KIND_BITS = 3 };

INLINE clockid_t thread_cpu_clock(int id)
{
    return (clockid_t)(~(unsigned)id << CLOCK_KIND_BITS | CLOCK_PER_THREAD | CLOCK_SCHEDULED_TIME);
}

/* Returns the id in a thread's CPU clock, which is 0 for the caller's own; or -1 for another clock.
 */
INLINE int cpu_clock_thread(clockid_t clock)
{
    if (clock == CLOCK_THREAD_CPUTIME_ID)
        return 0;
    return clock < 0 && clock & CLOCK_PER_THREAD ? ~(clock >> CLOCK_KIND_BITS) : -1;
}

#endif
