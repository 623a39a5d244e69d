/* Chunks stay mapped for good. An empty one gives its pages back, and remembers where its slots'
 * versions and tokens must go on from. */
#include "core/table.h"

#include "base/annotate.h"
#include "base/sys.h"

#include <sys/mman.h>

enum { REFILL = 64 };

static struct chunk *chunks[1 << 16];
static uint32_t chunk_count;
static struct list open_chunks;
const struct table_roots table_roots = {chunks, &chunk_count};

static bool chunk_full(const struct chunk *chunk)
{
    return chunk->live == CHUNK_SLOTS - 1;
}

routine_t *table_at(uint32_t slot)
{
    uint32_t number = slot >> SLOT_BITS, index = slot & ((1 << SLOT_BITS) - 1);
    if (number >= load_acquire(&chunk_count) || index == 0 || index >= CHUNK_SLOTS)
        return NULL;
    return (routine_t *)chunks[number] + index;
}

routine_t *table_next(uint32_t *slot)
{
    uint32_t number = *slot >> SLOT_BITS, index = (*slot & ((1 << SLOT_BITS) - 1)) + 1;
    for (; number < load_acquire(&chunk_count); number++, index = 1) {
        if (index < load_relaxed(&chunks[number]->used)) {
            *slot = number << SLOT_BITS | index;
            return (routine_t *)chunks[number] + index;
        }
    }
    return NULL;
}

static bool chunk_add(void)
{
    struct chunk *chunk = chunk_count < count_of(chunks) ? sys_map_aligned(CHUNK_SIZE) : NULL;
    if (!chunk)
        return false;
    annotate_root(chunk, CHUNK_SIZE);
    *chunk = (struct chunk){.number = chunk_count, .first_version = 1, .used = 1};
    list_push(&open_chunks, &chunk->link);
    chunks[chunk_count] = chunk;
    store_release(&chunk_count, chunk_count + 1);
    return true;
}

static routine_t *chunk_take(struct chunk *chunk)
{
    routine_t *co = chunk->free;
    if (co) {
        chunk->free = co->next;
    } else {
        co = (routine_t *)chunk + chunk->used;
        store_relaxed(&co->version, chunk->first_version);
        store_relaxed(&co->token, chunk->first_version << 2);
        co->joiner.lock.owner = LOCK_SHARED;
        store_relaxed(&chunk->used, chunk->used + 1);
    }
    chunk->live++;
    if (chunk_full(chunk))
        list_remove(&open_chunks, &chunk->link);
    return co;
}

bool table_refill(env_t *env)
{
    spin_take(&memory_lock);
    routine_t **end = &env->spares.first;
    if (open_chunks.first || chunk_add()) {
        for (; env->spares.count < REFILL && open_chunks.first; env->spares.count++) {
            *end = chunk_take(container_of(open_chunks.first, struct chunk, link));
            end = &(*end)->next;
        }
    }
    *end = NULL;
    spin_drop(&memory_lock);
    return env->spares.first;
}

static void chunk_drop_pages(struct chunk *chunk)
{
    struct chunk blank = {
        .link = chunk->link, .number = chunk->number, .first_version = 1, .used = 1};
    for (uint32_t i = 1; i < chunk->used; i++) {
        const routine_t *co = (routine_t *)chunk + i;
        uint32_t latest = max_of(co->version, (load_relaxed(&co->token) >> 2) + 1);
        blank.first_version = max_of(blank.first_version, latest);
    }
    sys(madvise, chunk, CHUNK_SIZE, MADV_DONTNEED);
    *chunk = blank;
}

static void chunk_put(routine_t *co)
{
    struct chunk *chunk = chunk_of(co);
    if (chunk_full(chunk))
        list_push(&open_chunks, &chunk->link);
    co->next = chunk->free;
    chunk->free = co;
    /* The chunk that would be used next stays warm. */
    if (--chunk->live == 0 && open_chunks.first != &chunk->link)
        chunk_drop_pages(chunk);
}

void table_recycle_unowned(routine_t *co)
{
    spin_take(&memory_lock);
    chunk_put(co);
    spin_drop(&memory_lock);
}

void table_flush(env_t *env, unsigned keep)
{
    spin_take(&memory_lock);
    for (; env->spares.count > keep; env->spares.count--) {
        routine_t *co = env->spares.first;
        env->spares.first = co->next;
        chunk_put(co);
    }
    spin_drop(&memory_lock);
}

void table_for_each(env_t *env, void (*visit)(routine_t *co, void *arg), void *arg)
{
    uint32_t slot = 0;
    for (routine_t *co; (co = table_next(&slot));) {
        /* The state is read first. It is set last, so `env` is then not a former user's. */
        enum routine_state state = load_acquire(&co->state);
        if (state == ROUTINE_FREE || (env && (load_relaxed(&co->env) != env || co == env->main)))
            continue;
        if (state != ROUTINE_DONE || !(co->flags & ROUTINE_TASK))
            visit(co, arg);
    }
}
