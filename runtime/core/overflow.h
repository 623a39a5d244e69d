/* This file reports a coroutine that has run into its guard. */
#ifndef CORE_OVERFLOW_H
#define CORE_OVERFLOW_H

#include "core/routine.h"

/* The env's thread calls this before it runs a coroutine. Returns false if memory has run out. */
bool overflow_watch(env_t *env);
void overflow_unwatch(env_t *env);

#endif
