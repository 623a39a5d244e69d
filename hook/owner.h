/* libc's locks name their owner by kernel thread. So the hooks must tell one coroutine of a thread
 * from another, and keep a task on its thread while it holds such a lock. */
#ifndef HOOK_OWNER_H
#define HOOK_OWNER_H

#include "core/wait.h"

/* Returns the caller's kernel thread id, which it caches. */
int owner_thread(void);
/* Returns a number that no other live coroutine has, or 0 outside any coroutine. */
uint32_t owner_tag(void);

/* Keeps a movable task on its thread (+1), or lets it go (-1). */
INLINE void task_pin(int change)
{
    routine_t *co = routine_peek();
    if (unlikely(co && co->flags & ROUTINE_MOVABLE) && (change > 0 || wait_of(co)->pins))
        wait_of(co)->pins += change;
}

#endif
