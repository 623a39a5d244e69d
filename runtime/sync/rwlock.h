#ifndef SYNC_RWLOCK_H
#define SYNC_RWLOCK_H

#include "core/routine.h"

/* This needs no lock, since only `co` itself can stop holding the mutex. */
bool mutex_is_held_by(const co_mutex_t *mutex, const routine_t *co);

/* Unlocks the caller's mutex, parks in the wait that the caller has begun, and locks the mutex
 * again. In between, the mutex cannot be freed. The caller has no clean-up, so the two that this
 * pushes need no memory. Returns the wait's result. */
int mutex_park_unlocked(co_mutex_t *mutex, env_t *env);

#endif
