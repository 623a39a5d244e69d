/* This file decides whether a call that knows nothing of coroutines may switch. It may not inside
 * an allocator or the loader: they keep state for each thread, and the next coroutine would find it
 * half changed. The call then keeps its thread while it waits. */
#ifndef CORE_REENTRY_H
#define CORE_REENTRY_H

#include "core/env.h"

/* Returns whether any thread is inside the loader. */
static inline NO_TSAN bool loader_is_busy(void)
{
    const pthread_mutex_t *locks = interposer.loader_locks;
    return load_relaxed(&locks[0].__data.__owner) | load_relaxed(&locks[1].__data.__owner);
}

/* Returns false if may_switch is sure to be true. It makes no call. */
INLINE bool switch_in_doubt(void)
{
    return unlikely(interposer.has_allocator) || unlikely(loader_is_busy());
}

bool may_switch(void);

/* Returns whether this thread holds a lock of the loader, for whichever of its coroutines. */
bool loader_is_ours(void);

/* Parks as wait_park does, but only gathers events until the wait is over, and runs no other
 * coroutine. */
int wait_holding_thread(env_t *env);

/* Calls co_sched_yield if the caller may switch, and otherwise the kernel's sched_yield. */
void yield_implicitly(void);

#endif
