/* The loops that waiting threads share. A loop is an env with an epoll set. Any carrier that is not
 * bound can drive one, and another takes it over when a thread will not give way. */
#ifndef LAUNCHER_LOOP_LOOP_H
#define LAUNCHER_LOOP_LOOP_H

#include "launcher/thread/carrier.h"

/* The monitor looks at a busy loop this often, at most. */
#define TICK MILLISECOND

enum { LOOPS_MAX = 1024, FULL_LOAD = 1024 };

struct loop {
    env_t *env;
    /* Its driver writes these. */
    struct carrier *carrier;
    bool idle;
    bool woke_monitor; /* It has set the monitor's timer, after a long idle spell. */
    uint64_t idle_spells;
    /* The loop is to be taken over if it has made just this many switches. */
    uint64_t stuck_at;
    bool relief_coming;

    /* The monitor writes these, and the driver clears `overloaded` and `draining`. */
    bool overloaded; /* It is to give half of its run queue to another loop. */
    bool draining;   /* It is to give every thread that wakes to the first loop. */
    int load;        /* This is the recent share of looks that found it busy, of FULL_LOAD. */
    struct sighting {
        const struct carrier *carrier;
        uint64_t switches, idle_spells, switches_at_tick;
        int64_t at, cpu_time;
        int64_t running_since, cpu_time_then; /* The present thread was first seen then. */
        int backlog; /* So many ticks in a row have found threads in its run queue. */
    } seen;
} __attribute__((aligned(64)));

extern INTERNAL struct loops {
    spin_t lock; /* This guards starting a loop. */
    int count;
    int fixed_count; /* This is the -j option, or 0. */
    bool closing;    /* Every carrier that is not bound is to end. */
    bool monitor_asleep;
    int monitor_timer; /* This ends the monitor's sleep. It is -1 if the kernel had none. */
    struct loop all[LOOPS_MAX];
} loops;

INLINE bool loops_are_idle(void)
{
    for (int i = 0; i < load_ordered(&loops.count); i++)
        if (!load_ordered(&loops.all[i].idle))
            return false;
    return true;
}

#endif
