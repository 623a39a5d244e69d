/* Gives back the dead pages of a parked thread's stack and side stack: see core/trim.h. */
#ifndef LAUNCHER_LOOP_TRIM_H
#define LAUNCHER_LOOP_TRIM_H

#include "core/routine.h"

void thread_trim(routine_t *co, struct frame frame, struct rule_cache *rules);

#endif
