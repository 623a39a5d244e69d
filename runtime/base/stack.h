/* Every stack has a guard below it. Sizes are powers of two, called size classes. Each thread keeps
 * a cache of warm stacks in front of the process's arenas. */
#ifndef BASE_STACK_H
#define BASE_STACK_H

#include "base/guard.h"

enum {
    STACK_GUARD = 64 << 10, /* This costs no memory, and a large buffer cannot jump it. */
    STACK_DEFAULT = 128 << 10,
    STACK_TASK_DEFAULT = 1 << 20,
    STACK_MIN_BITS = 14,
    STACK_MAX_BITS = 30,
    STACK_SIZE_CLASSES = STACK_MAX_BITS - STACK_MIN_BITS + 1,
    STACK_RED_ZONE = 128, /* A function may use so many bytes below the stack pointer. */
    WAIT_STORAGE_SIZE = 224,
};

/* This is the most that a thread caches while no loop runs to trim it: 16,384 stacks of either
 * default. */
#define STACK_CACHE_WITHOUT_LOOP ((size_t)2 << 30)

/* This header lives at the top of the stack that it describes, so its address is the first stack
 * pointer. */
struct stack {
    union {
        char wait_storage[WAIT_STORAGE_SIZE]; /* Its user keeps a wait here, in a resident page. */
        struct stack *next;                   /* This links a cache. */
    };
    struct arena *arena;
    char *low;
    struct guard *guard; /* This is NULL unless the stack borrows its guard. */
    unsigned size_class, annotation;
} __attribute__((aligned(64)));

struct stack_cache {
    size_t bytes; /* This is the sum of stack_cache_charge. */
    struct stack_shelf {
        struct stack *recent;
        struct stack *idle; /* Nobody has needed these since stack_cache_age. */
    } shelf[STACK_SIZE_CLASSES];
    struct stack_shelf borrowers[STACK_SIZE_CLASSES]; /* These stacks borrow their guards. */
};

INLINE unsigned stack_size_class(size_t size)
{
    return size <= 1U << STACK_MIN_BITS ? 0 : log2_ceiling(size) - STACK_MIN_BITS;
}

INLINE size_t stack_class_size(unsigned size_class)
{
    return (size_t)1 << (STACK_MIN_BITS + size_class);
}

/* Returns what a stack counts for in a cache. Little of a large stack is resident as a rule, so one
 * of a task's default size counts as one of a coroutine's does. */
INLINE size_t stack_cache_charge(unsigned size_class)
{
    static const uint32_t charges[STACK_SIZE_CLASSES] = {
        1 << 14, 1 << 15, 1 << 16, 1 << 17, 1 << 17, 1 << 17, 1 << 17, 1 << 18, 1 << 19,
        1 << 20, 1 << 21, 1 << 22, 1 << 23, 1 << 24, 1 << 25, 1 << 26, 1 << 27};
    return charges[size_class];
}

/* Returns a stack from the arenas whose guard is always in place, or NULL. */
struct stack *stack_new(unsigned size_class);
/* Does the same, but the stack may borrow its guard. Then each switch to it calls guard_hold.
 */
struct stack *stack_new_or_borrower(unsigned size_class);
/* Gives a stack's memory back to the system at once. */
void stack_free(struct stack *stack);

/* Zeroes the stack, so that stack_used measures its next user alone. */
void stack_clean(struct stack *stack);
size_t stack_used(const struct stack *stack);

/* A stack ends at `low`, which begins a page, and nothing below `live` is in use. Pages that the
 * program has locked stay. */
bool stack_has_dead_pages(const char *low, const char *live);
void stack_drop_dead_pages(char *low, const char *live);

/* Returns a cached stack whose guard is always in place, or NULL. */
struct stack *stack_cache_take(struct stack_cache *cache, unsigned size_class);
/* Does the same, but the stack may borrow its guard. */
struct stack *stack_cache_take_any(struct stack_cache *cache, unsigned size_class);

/* Does stack_cache_take. The shelf must have a recent stack. */
INLINE struct stack *stack_cache_pop(struct stack_cache *cache, unsigned size_class)
{
    struct stack *stack = cache->shelf[size_class].recent, *next = stack->next;
    cache->shelf[size_class].recent = next;
    /* This does not prefetch NULL, which would walk the page tables each time. */
    for (int offset = -64; next && offset <= 64; offset += 64)
        __builtin_prefetch((char *)next + offset);
    cache->bytes -= stack_cache_charge(size_class);
    return stack;
}

/* Takes a stack whose guard is always in place. It touches only the header, so the caller may still
 * be running on the stack. */
INLINE void stack_cache_put(struct stack_cache *cache, struct stack *stack, unsigned size_class)
{
    stack->next = cache->shelf[size_class].recent;
    cache->shelf[size_class].recent = stack;
    cache->bytes += stack_cache_charge(size_class);
}

/* Does the same, for any stack. */
void stack_cache_put_any(struct stack_cache *cache, struct stack *stack);

/* Hands the arenas the stacks that nobody has needed since the last call. */
void stack_cache_age(struct stack_cache *cache);
/* Gives a slice of what was handed over back to the system. Returns true if there is more. */
bool stack_purge(void);
/* Gives stacks back to the system until the cache holds at most `bytes`. */
void stack_cache_shrink(struct stack_cache *cache, size_t bytes);

#endif
