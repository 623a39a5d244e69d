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
    GUARD_INSTALL = 102, /* MADV_GUARD_INSTALL, Linux 6.13 */
    ARENA_BYTES = 16 << 20,
    /* Tops at one page offset would compete for the same cache sets. Half a page leaves the other
     * half for frames before a second page is touched. */
    STAGGER_STEPS = 28,
    PURGE_SLICE = 16,
};

/* One mapping of up to 64 slots. A slot is a guard, a stack, and a page for the header. */
struct arena {
    struct link open_link;  /* in open_arenas while `free` is not 0 */
    struct link dirty_link; /* in dirty_arenas while `dirty` is not 0 */
    char *base;
    size_t slot_size;
    unsigned grade;
    uint64_t all, free, guarded;
    uint64_t dirty; /* slots handed back since the last purge */
};

static struct list open_arenas[STACK_GRADES], dirty_arenas;

bool stack_guard_install(void *guard, size_t size)
{
    enum { UNTESTED, REAL, FAKE };
    static int advice;
    if (load_relaxed(&advice) == FAKE || annotate_under_valgrind() ||
        sys(madvise, guard, size, GUARD_INSTALL))
        return false;
    /* qemu-user accepts advice that it does not know. Unguarded, this blocks the empty set. */
    if (load_relaxed(&advice) == UNTESTED) {
        long probe = sys(rt_sigprocmask, SIG_BLOCK, guard, NULL, sizeof(signal_set));
        if (probe == 0 || probe == -EFAULT)
            store_relaxed(&advice, probe ? REAL : FAKE);
    }
    return load_relaxed(&advice) == REAL;
}

static bool guard_make(char *guard)
{
    static bool told;
    if (stack_guard_install(guard, STACK_GUARD) || !sys(mprotect, guard, STACK_GUARD, PROT_NONE))
        return true;
    if (!exchange(&told, true))
        log_line("cannot guard another stack: raise the sysctl vm.max_map_count, or use shared "
                 "stacks or Linux 6.13");
    return false;
}

static size_t arena_size(const struct arena *arena)
{
    return arena->slot_size * __builtin_popcountl(arena->all);
}

static struct arena *arena_new(unsigned grade)
{
    struct arena *arena = pool_zalloc(sizeof *arena);
    if (!arena)
        return NULL;
    arena->grade = grade;
    arena->slot_size =
        STACK_GUARD + round_up(stack_grade_size(grade), sys_page_size()) + sys_page_size();
    /* Near a limit on address space, a smaller arena may still fit. */
    for (size_t slots = min_of(ARENA_BYTES / arena->slot_size + 1, 64); slots; slots /= 8) {
        arena->all = arena->free = UINT64_MAX >> (64 - slots);
        arena->base = sys_map(arena_size(arena));
        if (arena->base)
            return arena;
    }
    pool_free(arena, sizeof *arena);
    return NULL;
}

static void slot_release(struct arena *arena, uint64_t bit, bool guarded)
{
    spin_take(&memory_lock);
    if (!arena->free)
        list_push(&open_arenas[arena->grade], &arena->open_link);
    if (!arena->dirty)
        list_push(&dirty_arenas, &arena->dirty_link);
    arena->free |= bit;
    arena->dirty |= bit;
    if (!guarded)
        arena->guarded &= ~bit;
    spin_drop(&memory_lock);
}

struct stack *stack_new(unsigned grade)
{
    static unsigned stagger;
    struct list *open = &open_arenas[grade];
    spin_take(&memory_lock);
    struct arena *arena = open->first ? container_of(open->first, struct arena, open_link) : NULL;
    if (!arena) {
        /* Ours is used even if another thread adds one meanwhile: no purge finds an unused one. */
        spin_drop(&memory_lock);
        arena = arena_new(grade);
        if (!arena)
            return NULL;
        spin_take(&memory_lock);
        list_push(open, &arena->open_link);
    }
    unsigned slot = __builtin_ctzl(arena->free);
    uint64_t bit = (uint64_t)1 << slot;
    bool guarded = arena->guarded & bit;
    arena->guarded |= bit;
    arena->free &= ~bit;
    if (!arena->free)
        list_remove(open, &arena->open_link);
    size_t offset = stagger++ % STAGGER_STEPS * 64;
    spin_drop(&memory_lock);

    char *guard = arena->base + slot * arena->slot_size;
    if (!guarded && !guard_make(guard)) {
        slot_release(arena, bit, false);
        return NULL;
    }
    struct stack *stack = (struct stack *)(guard + arena->slot_size - offset) - 1;
    annotate_stack_reuse((char *)stack, (char *)stack, (char *)(stack + 1));
    stack->arena = arena;
    stack->low = guard + STACK_GUARD;
    stack->grade = grade;
    stack->annotation = annotate_stack_new(stack->low, (char *)(stack + 1) - stack->low);
    return stack;
}

static void stack_release(struct stack *stack)
{
    struct arena *arena = stack->arena;
    annotate_stack_gone(stack->low, (char *)(stack + 1) - stack->low, stack->annotation);
    slot_release(arena, (uint64_t)1 << (stack->low - arena->base) / arena->slot_size, true);
}

/* Under the lock, so that nobody takes a slot while its pages are being dropped. Guards stay. */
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
            list_remove(&open_arenas[arena->grade], &arena->open_link);
        else
            arena_drop_pages(arena);
        spin_drop(&memory_lock);
        if (empty) {
            sys_unmap(arena->base, arena_size(arena));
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

static struct stack *idle_pop(struct stack_cache *cache, unsigned grade)
{
    struct stack *stack = cache->shelf[grade].idle;
    if (stack) {
        cache->shelf[grade].idle = stack->next;
        cache->bytes -= stack_grade_size(grade);
    }
    return stack;
}

struct stack *stack_cache_take(struct stack_cache *cache, unsigned grade)
{
    return cache->shelf[grade].recent ? stack_cache_pop(cache, grade) : idle_pop(cache, grade);
}

void stack_cache_age(struct stack_cache *cache)
{
    for (unsigned grade = 0; grade < STACK_GRADES; grade++) {
        for (struct stack *stack; (stack = idle_pop(cache, grade));)
            stack_release(stack);
        cache->shelf[grade] = (struct stack_shelf){.idle = cache->shelf[grade].recent};
    }
}

void stack_cache_shrink(struct stack_cache *cache, size_t bytes)
{
    for (unsigned grade = STACK_GRADES; grade--;)
        for (struct stack *stack; cache->bytes > bytes && (stack = stack_cache_take(cache, grade));)
            stack_release(stack);
    purge_all();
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
