#include "base/stack.h"

#include "base/annotate.h"
#include "base/list.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/spinlock.h"
#include "base/sys.h"

#include <string.h>
#include <sys/mman.h>

enum {
    ARENA_BYTES = 64 * STACK_TASK_DEFAULT,
    /* Tops at one page offset would compete for the same cache sets. Half a page leaves the other
     * half for frames before a second page is touched. */
    STAGGER_STEPS = 28,
    PURGE_SLICE = 16,
};

/* An arena is one mapping of up to 64 slots, and memory_lock guards it. A slot is a guard, a stack,
 * and a page for the header. */
struct arena {
    struct link open_link;  /* This links open_arenas while `free` is not 0. */
    struct link dirty_link; /* This links dirty_arenas while `dirty` is not 0. */
    char *base;
    size_t slot_size;
    unsigned size_class;
    uint64_t all, free;
    uint64_t guarded;    /* These slots' guards are always in place. */
    long guard_mappings; /* So many of those guards are mappings. */
    uint64_t dirty;      /* These slots have been handed back since the last purge. */
};

static struct list open_arenas[STACK_SIZE_CLASSES], dirty_arenas;

static size_t arena_size(const struct arena *arena)
{
    return arena->slot_size * __builtin_popcountl(arena->all);
}

static struct arena *arena_new(unsigned size_class)
{
    struct arena *arena = pool_zalloc(sizeof *arena);
    if (!arena)
        return NULL;
    arena->size_class = size_class;
    arena->slot_size =
        STACK_GUARD + round_up(stack_class_size(size_class), sys_page_size()) + sys_page_size();
    /* Near a limit on address space, a smaller arena may still fit. */
    size_t most = max_of(ARENA_BYTES / stack_class_size(size_class), 1);
    for (size_t slots = min_of(most, 64); slots; slots /= 2) {
        arena->all = arena->free = UINT64_MAX >> (64 - slots);
        arena->base = sys_map(arena_size(arena));
        if (arena->base)
            return arena;
    }
    pool_free(arena, sizeof *arena);
    return NULL;
}

static void slot_release(struct arena *arena, uint64_t bit)
{
    spin_take(&memory_lock);
    if (!arena->free)
        list_push(&open_arenas[arena->size_class], &arena->open_link);
    if (!arena->dirty)
        list_push(&dirty_arenas, &arena->dirty_link);
    arena->free |= bit;
    arena->dirty |= bit;
    spin_drop(&memory_lock);
}

/* Guards a slot that the caller has taken. Returns false if memory or mappings have run out. */
static bool slot_guard(struct stack *stack, uint64_t bit, bool may_borrow)
{
    char *low = stack->low - STACK_GUARD;
    if (!guard_mark(low, STACK_GUARD)) {
        if (may_borrow && guard_share_is_spent()) {
            stack->guard = guard_new(low, STACK_GUARD, PROT_READ | PROT_WRITE);
            return stack->guard;
        }
        if (sys(mprotect, low, STACK_GUARD, PROT_NONE)) {
            static bool told;
            if (!exchange(&told, true))
                log_line("cannot guard another stack: raise the sysctl vm.max_map_count");
            return false;
        }
        guard_count(1);
        fetch_add(&stack->arena->guard_mappings, 1);
    }
    fetch_or(&stack->arena->guarded, bit);
    return true;
}

static struct stack *slot_take(unsigned size_class, bool may_borrow)
{
    static unsigned stagger;
    struct list *open = &open_arenas[size_class];
    spin_take(&memory_lock);
    struct arena *arena = open->first ? container_of(open->first, struct arena, open_link) : NULL;
    if (!arena) {
        /* Ours is used even if another thread adds one meanwhile: no purge finds an unused one. */
        spin_drop(&memory_lock);
        arena = arena_new(size_class);
        if (!arena)
            return NULL;
        spin_take(&memory_lock);
        list_push(open, &arena->open_link);
    }
    unsigned slot = __builtin_ctzl(arena->free);
    uint64_t bit = (uint64_t)1 << slot;
    arena->free &= ~bit;
    if (!arena->free)
        list_remove(open, &arena->open_link);
    size_t offset = stagger++ % STAGGER_STEPS * 64;
    spin_drop(&memory_lock);

    char *base = arena->base + slot * arena->slot_size;
    struct stack *stack = (struct stack *)(base + arena->slot_size - offset) - 1;
    annotate_stack_reuse((char *)stack, (char *)stack, (char *)(stack + 1));
    /* The header is written first, as guard_new requires. */
    stack->arena = arena;
    stack->low = base + STACK_GUARD;
    stack->guard = NULL;
    stack->size_class = size_class;
    if (!(load_relaxed(&arena->guarded) & bit) && !slot_guard(stack, bit, may_borrow)) {
        slot_release(arena, bit);
        return NULL;
    }
    stack->annotation = annotate_stack_new(stack->low, (char *)(stack + 1) - stack->low);
    return stack;
}

struct stack *stack_new(unsigned size_class)
{
    return slot_take(size_class, false);
}

struct stack *stack_new_or_borrower(unsigned size_class)
{
    return slot_take(size_class, true);
}

static void stack_release(struct stack *stack)
{
    struct arena *arena = stack->arena;
    annotate_stack_gone(stack->low, (char *)(stack + 1) - stack->low, stack->annotation);
    if (stack->guard)
        guard_free(stack->guard);
    slot_release(arena, (uint64_t)1 << (stack->low - arena->base) / arena->slot_size);
}

/* The caller holds memory_lock, so that nobody takes a slot while its pages are being dropped.
 * Guards stay. */
static void arena_drop_pages(struct arena *arena)
{
    for (uint64_t slots = arena->dirty & arena->free; slots;) {
        uint64_t rest = slots & (slots + (slots & -slots));
        sys(madvise, arena->base + __builtin_ctzl(slots) * arena->slot_size,
            __builtin_popcountl(slots ^ rest) * arena->slot_size, MADV_DONTNEED);
        slots = rest;
    }
    arena->dirty = 0;
}

bool stack_purge(void)
{
    for (int i = 0; i < PURGE_SLICE; i++) {
        spin_take(&memory_lock);
        if (!dirty_arenas.first) {
            spin_drop(&memory_lock);
            return false;
        }
        struct arena *arena = container_of(dirty_arenas.first, struct arena, dirty_link);
        list_remove(&dirty_arenas, &arena->dirty_link);
        bool empty = arena->free == arena->all;
        if (empty)
            list_remove(&open_arenas[arena->size_class], &arena->open_link);
        else
            arena_drop_pages(arena);
        spin_drop(&memory_lock);
        if (empty) {
            sys_unmap(arena->base, arena_size(arena));
            guard_count(-arena->guard_mappings);
            pool_free(arena, sizeof *arena);
        }
    }
    return true;
}

static void purge_all(void)
{
    while (stack_purge())
        continue;
}

void stack_free(struct stack *stack)
{
    stack_release(stack);
    purge_all();
}

static struct stack *chain_pop(struct stack_cache *cache, struct stack **first)
{
    struct stack *stack = *first;
    if (stack) {
        *first = stack->next;
        cache->bytes -= stack_cache_charge(stack->size_class);
    }
    return stack;
}

static struct stack *shelf_take(struct stack_cache *cache, struct stack_shelf *shelf)
{
    return chain_pop(cache, shelf->recent ? &shelf->recent : &shelf->idle);
}

struct stack *stack_cache_take(struct stack_cache *cache, unsigned size_class)
{
    return shelf_take(cache, &cache->shelf[size_class]);
}

struct stack *stack_cache_take_any(struct stack_cache *cache, unsigned size_class)
{
    struct stack *stack = stack_cache_take(cache, size_class);
    return stack ? stack : shelf_take(cache, &cache->borrowers[size_class]);
}

void stack_cache_put_any(struct stack_cache *cache, struct stack *stack)
{
    struct stack_shelf *shelf =
        &(stack->guard ? cache->borrowers : cache->shelf)[stack->size_class];
    stack->next = shelf->recent;
    shelf->recent = stack;
    cache->bytes += stack_cache_charge(stack->size_class);
}

static void shelf_age(struct stack_cache *cache, struct stack_shelf *shelf)
{
    while (shelf->idle)
        stack_release(chain_pop(cache, &shelf->idle));
    *shelf = (struct stack_shelf){.idle = shelf->recent};
}

void stack_cache_age(struct stack_cache *cache)
{
    for (unsigned size_class = 0; size_class < STACK_SIZE_CLASSES; size_class++) {
        shelf_age(cache, &cache->shelf[size_class]);
        shelf_age(cache, &cache->borrowers[size_class]);
    }
}

static void shelf_shrink(struct stack_cache *cache, struct stack_shelf *shelf, size_t bytes)
{
    for (struct stack *stack; cache->bytes > bytes && (stack = shelf_take(cache, shelf));)
        stack_release(stack);
}

void stack_cache_shrink(struct stack_cache *cache, size_t bytes)
{
    for (unsigned size_class = STACK_SIZE_CLASSES; size_class--;) {
        shelf_shrink(cache, &cache->borrowers[size_class], bytes);
        shelf_shrink(cache, &cache->shelf[size_class], bytes);
    }
    purge_all();
}

bool stack_has_dead_pages(const char *low, const char *live)
{
    return (uintptr_t)live >= (uintptr_t)low + sys_page_size();
}

void stack_drop_dead_pages(char *low, const char *live)
{
    if (stack_has_dead_pages(low, live))
        sys(madvise, low, (live - low) & -sys_page_size(), MADV_DONTNEED);
}

static char *top_page(const struct stack *stack)
{
    return (char *)((uintptr_t)stack & -sys_page_size());
}

void stack_clean(struct stack *stack)
{
    char *page = top_page(stack);
    annotate_stack_reuse(stack->low, page, (char *)stack);
    sys(madvise, stack->low, page - stack->low, MADV_DONTNEED);
    memset(page, 0, (char *)stack - page);
}

__attribute__((no_sanitize("address"))) size_t stack_used(const struct stack *stack)
{
    /* Reading an untouched page would map it, so start at the lowest resident one. */
    size_t page_size = sys_page_size();
    const char *at = stack->low;
    /* qemu-user answers for each of its own pages. */
    for (unsigned char resident[16] = {0}; at < top_page(stack); at += page_size)
        if (sys(mincore, at, page_size, resident) || memchr(resident, 1, sizeof resident))
            break;
    /* valgrind forbids reading dead frames: there, whole pages must do. */
    if (!annotate_under_valgrind())
        while (at < (const char *)stack && !*(const volatile long *)at)
            at += sizeof(long);
    return (const char *)stack - at;
}
