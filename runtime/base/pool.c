/* Blocks of one size class are cut from a slab, and a slab goes back to the system when it is
 * empty. Hot paths keep their blocks, so one lock is enough. */
#include "base/pool.h"

#include "base/annotate.h"
#include "base/list.h"
#include "base/spinlock.h"
#include "base/sys.h"

#include <string.h>

enum { SLAB_SIZE = 1 << 20, LARGEST = 128 << 10, FINE = 512, CLASSES = FINE / 16 + 4 * 8 };

struct slab {
    struct link link; /* This links its class's list, while the slab has room. */
    void *free;
    char *unused;
    size_t live;
} __attribute__((aligned(64)));

static struct list slabs_with_room[CLASSES];

/* Sizes go in steps of 16 bytes up to FINE, and then in four steps to each doubling. */
size_t pool_round(size_t size)
{
    if (size > LARGEST)
        return size;
    return size <= FINE ? round_up(size + !size, 16)
                        : round_up(size, 1 << (log2_ceiling(size) - 3));
}

static struct list *class_of(size_t rounded)
{
    if (rounded <= FINE)
        return &slabs_with_room[rounded / 16 - 1];
    unsigned bits = log2_ceiling(rounded);
    return &slabs_with_room[FINE / 16 + 4 * (bits - 10) + (rounded >> (bits - 3)) - 5];
}

static bool slab_full(const struct slab *slab, size_t size)
{
    return !slab->free && slab->unused + size > (const char *)slab + SLAB_SIZE;
}

static void *mapping_new(void *memory, size_t size)
{
    if (memory)
        annotate_root(memory, size);
    return memory;
}

static void mapping_free(void *memory, size_t size)
{
    annotate_unroot(memory, size);
    sys_unmap(memory, size);
}

void *pool_alloc(size_t size)
{
    if (size > LARGEST)
        return mapping_new(sys_map(size), size);
    size = pool_round(size);
    struct list *open = class_of(size);
    spin_take(&memory_lock);
    if (!open->first) {
        spin_drop(&memory_lock);
        struct slab *fresh = mapping_new(sys_map_aligned(SLAB_SIZE), SLAB_SIZE);
        if (!fresh)
            return NULL;
        spin_take(&memory_lock);
        fresh->unused = (char *)fresh + max_of(size & -size, sizeof *fresh);
        list_push(open, &fresh->link);
    }
    struct slab *slab = container_of(open->first, struct slab, link);
    void *block = slab->free;
    if (block) {
        slab->free = *(void **)block;
    } else {
        block = slab->unused;
        slab->unused += size;
    }
    slab->live++;
    if (slab_full(slab, size))
        list_remove(open, &slab->link);
    spin_drop(&memory_lock);
    return block;
}

void *pool_zalloc(size_t size)
{
    void *block = pool_alloc(size);
    return block && size <= LARGEST ? memset(block, 0, size) : block;
}

void pool_free(void *memory, size_t size)
{
    if (!memory)
        return;
    if (size > LARGEST) {
        mapping_free(memory, size);
        return;
    }
    size = pool_round(size);
    annotate_discard(memory, size);
    struct list *open = class_of(size);
    struct slab *slab = (struct slab *)((uintptr_t)memory & -(uintptr_t)SLAB_SIZE);
    spin_take(&memory_lock);
    if (slab_full(slab, size))
        list_push(open, &slab->link);
    *(void **)memory = slab->free;
    slab->free = memory;
    /* A class keeps its last slab, so that one block coming and going costs no system call. */
    bool spare = --slab->live == 0 && open->first->next;
    if (spare)
        list_remove(open, &slab->link);
    spin_drop(&memory_lock);
    if (spare)
        mapping_free(slab, SLAB_SIZE);
}

void *pool_grow(void *memory, size_t old_size, size_t new_size)
{
    void *larger = pool_zalloc(new_size);
    if (larger && memory) {
        memcpy(larger, memory, old_size);
        pool_free(memory, old_size);
    }
    return larger;
}
