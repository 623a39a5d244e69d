/* Where coroutines live, and their ids: a slot and a version. */
#ifndef ROUTINE_TABLE_H
#define ROUTINE_TABLE_H

#include "routine/routine.h"

enum { TABLE_MAX_SPARE = 16384 };

bool table_refill(env_t *env);
/* Shrinks the env's cache of free coroutines to `keep`. */
void table_flush(env_t *env, unsigned keep);

/* A blank coroutine of `home`, or NULL. A free one already has no wait, frames or extras. */
INLINE routine_t *table_alloc(env_t *env, env_t *home)
{
    if (unlikely(!env->spare) && !table_refill(env))
        return NULL;
    routine_t *co = env->spare;
    env->spare = co->next;
    env->spare_count--;
    store_relaxed(&co->env, home);
    co->switches = 0;
    store_relaxed(&co->alerts, 0);
    co->hooks = co->shielded = co->started = false;
    co->stack = NULL;
    return co;
}

/* Makes its id stale. A task's is made stale under its lock, and then recycled. */
INLINE void table_retire(routine_t *co)
{
    co->arg = NULL; /* or it would hide a leak from a checker */
    store_relaxed(&co->version, co->version + 1);
    routine_set_state(co, ROUTINE_FREE);
}

void table_recycle_unowned(routine_t *co);

/* `env` is the caller's, and may be NULL. */
INLINE void table_recycle(env_t *env, routine_t *co)
{
    if (unlikely(!env)) {
        table_recycle_unowned(co);
        return;
    }
    co->next = env->spare;
    env->spare = co;
    if (unlikely(++env->spare_count > TABLE_MAX_SPARE))
        table_flush(env, TABLE_MAX_SPARE - 1024);
}

INLINE void table_free(env_t *env, routine_t *co)
{
    table_retire(co);
    table_recycle(env, co);
}

uint32_t table_slot(const routine_t *co);
/* Whatever is in a slot, or NULL if there is no such slot. */
routine_t *table_at(uint32_t slot);

INLINE uint64_t routine_id(const routine_t *co)
{
    return (uint64_t)load_relaxed(&co->version) << 32 | table_slot(co);
}

INLINE bool routine_has_id(const routine_t *co, uint64_t id)
{
    return load_acquire(&co->version) == id >> 32 && load_relaxed(&co->state) != ROUTINE_FREE;
}

/* Visits the coroutines of `env` but its main one, leaving out tasks that are done. With NULL it
 * visits those of every env, main ones too. It takes time for every coroutine of the process. */
void table_for_each(env_t *env, void (*visit)(routine_t *co, void *arg), void *arg);

#endif
