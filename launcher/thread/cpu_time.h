/* Each thread's CPU time. Reading a clock at every switch is dear, so until the program first asks,
 * a carrier's time is charged every few milliseconds to the thread that is running then. */
#ifndef LAUNCHER_THREAD_CPU_TIME_H
#define LAUNCHER_THREAD_CPU_TIME_H

#include "launcher/thread/carrier.h"
#include "launcher/thread/thread.h"

extern INTERNAL bool cpu_time_is_exact;

/* Charges what the calling carrier has used since its last charge to its running thread. Without
 * `from_cpu_clock`, it measures a short stretch by the wall clock. */
void cpu_time_charge(bool from_cpu_clock);

/* A carrier calls this before each switch. */
INLINE void cpu_time_on_switch(const struct carrier *carrier)
{
    if (unlikely(load_relaxed(&carrier->charge_due) || load_relaxed(&cpu_time_is_exact)))
        cpu_time_charge(false);
}

/* The caller holds threads.lock. */
int64_t cpu_time_of(struct thread *thread);

#endif
