/* Says so when a coroutine runs into its guard. */
#ifndef CORE_OVERFLOW_H
#define CORE_OVERFLOW_H

#include "core/routine.h"

/* Call on the env's thread before it runs a coroutine. False if memory has run out. */
bool overflow_watch(env_t *env);
void overflow_unwatch(env_t *env);

#endif
