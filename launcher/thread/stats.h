/* The counts that `corun --stats` prints. */
#ifndef LAUNCHER_THREAD_STATS_H
#define LAUNCHER_THREAD_STATS_H

#include "base/compiler.h"

enum { STATS_CALLS = 512 };

extern INTERNAL struct stats {
    bool wanted;
    size_t threads_made, peak;
    uint64_t earlier_switches;
    uint64_t traps[STATS_CALLS];
} stats;

INLINE void stats_count_trap(long number)
{
    if (stats.wanted)
        fetch_add(&stats.traps[min_of((unsigned long)number, STATS_CALLS - 1)], 1);
}

/* The caller holds threads.lock. */
INLINE void stats_count_thread(size_t alive)
{
    stats.threads_made++;
    stats.peak = max_of(stats.peak, alive);
}

/* Starts every count from zero, and makes them wanted. */
void stats_begin(void);

/* Prints them once, if they are wanted and the process has made a thread. */
void stats_print(void);

#endif
