/* The table holds every coroutine. An id is a slot of the table and a version. memory_lock guards
 * the chunks, and an env's cache of free coroutines needs no lock. */
#ifndef CORE_TABLE_H
#define CORE_TABLE_H

#include "core/routine.h"

enum {
    CHUNK_SIZE = 1 << 20,
    CHUNK_SLOTS = CHUNK_SIZE / sizeof(routine_t),
    SLOT_BITS = 13,
    TABLE_MAX_SPARE = 16384,
};
static_assert(CHUNK_SLOTS <= 1 << SLOT_BITS, "a slot number holds any index");

/* A chunk's header takes the place of slot 0, so no id is 0. */
struct chunk {
    struct link link; /* This links open_chunks while the chunk has a free slot. */
    routine_t *free;
    uint32_t number, first_version;
    uint32_t used; /* The slots below this have been set up. */
    uint32_t live;
};

/* A tool outside the process finds the chunks through this: see debug/descriptor.h. */
extern INTERNAL const struct table_roots {
    struct chunk *const *chunks;
    const uint32_t *count;
} table_roots;

INLINE struct chunk *chunk_of(const routine_t *co)
{
    return (struct chunk *)((uintptr_t)co & -(uintptr_t)CHUNK_SIZE);
}

/* Fills the env's empty cache of free coroutines. Returns false if memory has run out. */
bool table_refill(env_t *env);
/* Shrinks the env's cache of free coroutines to `keep`. */
void table_flush(env_t *env, unsigned keep);

/* Takes a blank coroutine for `home` from the cache. A free one has no wait, frames or extras. */
INLINE routine_t *table_take(env_t *env, env_t *home)
{
    routine_t *co = env->spares.first;
    env->spares.first = co->next;
    env->spares.count--;
    store_relaxed(&co->env, home);
    co->switches = 0;
    store_relaxed(&co->alerts, 0);
    co->flags = 0;
    co->hooks = co->shielded = co->started = false;
    co->stack = NULL;
    return co;
}

/* Makes the coroutine's id stale. For a task with an id, the caller holds the lock of `joiner`. */
INLINE void table_retire(routine_t *co)
{
    co->arg = NULL; /* An old pointer would hide a leak from a checker. */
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
    co->next = env->spares.first;
    env->spares.first = co;
    if (unlikely(++env->spares.count > TABLE_MAX_SPARE))
        table_flush(env, TABLE_MAX_SPARE - 1024);
}

INLINE void table_free(env_t *env, routine_t *co)
{
    table_retire(co);
    table_recycle(env, co);
}

INLINE uint32_t table_slot(const routine_t *co)
{
    struct chunk *chunk = chunk_of(co);
    return chunk->number << SLOT_BITS | (uint32_t)(co - (routine_t *)chunk);
}

/* Returns whatever is in a slot, or NULL if there is no such slot. */
routine_t *table_at(uint32_t slot);

/* Moves `slot` on to the next one that has been set up, and returns whatever is in that; or NULL at
 * the end. The first call passes 0. */
routine_t *table_next(uint32_t *slot);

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
