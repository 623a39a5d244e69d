/* A coroutine's frames stay on its shared stack until another needs it. */
#ifndef CORE_SHARE_H
#define CORE_SHARE_H

#include "core/routine.h"

struct share_slot {
    struct stack *stack;
    routine_t *occupant;
    stShareStack_t *set;
};

/* Returns NULL for a main coroutine, and for a task that has not started. */
INLINE struct stack *routine_stack(const routine_t *co)
{
    return co->flags & ROUTINE_SHARED ? co->share->stack : co->stack;
}

/* Returns whether `address` means something else while `co` is suspended. */
INLINE bool routine_stack_hides(const routine_t *co, const void *address)
{
    return co->flags & ROUTINE_SHARED && (const char *)address >= co->share->stack->low &&
           (const char *)address < (char *)co->share->stack;
}

/* Gives `co` the next stack of the set, under the set's lock. Returns EPERM if another thread's
 * coroutines use the set. */
int share_join(stShareStack_t *set, routine_t *co);
void share_leave(routine_t *co);

/* Discards the coroutine's frames, wherever they are. */
void share_vacate(routine_t *co);

/* Saves the occupant's frames and restores those of the context's coroutine. */
void share_occupy(struct coctx *ctx);
/* Does the same, under a memory checker. */
void share_occupy_annotated(routine_t *co);

#endif
