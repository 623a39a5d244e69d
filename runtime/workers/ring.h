/* A ring is a growing double-ended queue of tasks, which its worker's lock guards. It is an array,
 * so that a thief touches no task while it holds its victim's lock. A zeroed ring is empty. */
#ifndef WORKERS_RING_H
#define WORKERS_RING_H

#include "base/pool.h"
#include "core/routine.h"

struct ring {
    routine_t **slots;
    size_t capacity;      /* This is a power of two, or 0. */
    size_t oldest, count; /* `count` may be read without the lock, as a hint. */
};

INLINE routine_t **ring_at(const struct ring *ring, size_t position)
{
    return &ring->slots[(ring->oldest + position) & (ring->capacity - 1)];
}

static inline void ring_free(struct ring *ring)
{
    pool_free(ring->slots, ring->capacity * sizeof *ring->slots);
}

static COLD bool ring_grow(struct ring *ring)
{
    size_t capacity = max_of(2 * ring->capacity, 256);
    routine_t **slots = pool_alloc(capacity * sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < ring->count; i++)
        slots[i] = *ring_at(ring, i);
    ring_free(ring);
    ring->slots = slots;
    ring->capacity = capacity;
    ring->oldest = 0;
    return true;
}

/* Returns false if memory has run out. */
INLINE bool ring_push(struct ring *ring, routine_t *co)
{
    if (unlikely(ring->count == ring->capacity) && !ring_grow(ring))
        return false;
    *ring_at(ring, ring->count) = co;
    counter_add(&ring->count, 1);
    return true;
}

INLINE routine_t *ring_pop_newest(struct ring *ring)
{
    counter_add(&ring->count, -1);
    return *ring_at(ring, ring->count);
}

INLINE routine_t *ring_pop_oldest(struct ring *ring)
{
    routine_t *co = *ring_at(ring, 0);
    ring->oldest++;
    counter_add(&ring->count, -1);
    return co;
}

#endif
