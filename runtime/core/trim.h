/* A loop sweeps the table for its coroutines that have been parked for a while, and trims their
 * stacks: it gives back the pages below the stack pointer. Only an env's own thread calls these. */
#ifndef CORE_TRIM_H
#define CORE_TRIM_H

#include "base/clock.h"
#include "core/routine.h"

/* A coroutine counts as idle once it has been parked for this long. */
#define TRIM_IDLE_TIME (2 * SECOND)

/* Does a slice of the sweep, and sets `due` anew. */
void trim_slice(env_t *env, int64_t now);

/* Each round calls this. No sweep is planned until something has run since the last one began. */
INLINE void trim_tend(env_t *env, int64_t now)
{
    struct trim_state *trim = &env->trim;
    if (unlikely(now >= trim->due))
        trim_slice(env, now);
    else if (trim->due == NEVER && trim->switches != env->switches &&
             env->sched.parked > (env->main->state == ROUTINE_PARKED))
        trim->due = max_of(now + TRIM_IDLE_TIME, trim->rests_until);
}

#endif
