#ifndef SYNC_RWLOCK_H
#define SYNC_RWLOCK_H

#include "core/routine.h"

bool mutex_is_held_by(const co_mutex_t *mutex, const routine_t *co);

/* Unlock the caller's mutex for a wait that it has begun, and lock it again. In between, the mutex
 * cannot be freed. The caller has no clean-up, so the one that this pushes needs no memory. */
void mutex_lend(co_mutex_t *mutex, routine_t *co);
void mutex_take_back(co_mutex_t *mutex, routine_t *co);

#endif
