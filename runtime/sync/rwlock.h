#ifndef SYNC_RWLOCK_H
#define SYNC_RWLOCK_H

#include "core/routine.h"

bool mutex_is_held_by(const co_mutex_t *mutex, const routine_t *co);

#endif
