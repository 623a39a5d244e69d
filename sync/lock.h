#ifndef SYNC_LOCK_H
#define SYNC_LOCK_H

#include "routine/routine.h"

bool mutex_is_held_by(const co_mutex_t *mutex, const routine_t *co);

#endif
