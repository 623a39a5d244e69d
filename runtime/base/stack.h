/* Stack memory. Every stack has a guard below it. Sizes are powers of two, called grades. Each
 * thread keeps a cache of warm stacks in front of the process's arenas. */
#ifndef BASE_STACK_H
#define BASE_STACK_H

#include "base/compiler.h"

enum {
    STACK_GUARD = 64 << 10, /* costs no memory, and a frame with a large buffer cannot jump it */
    STACK_DEFAULT = 128 << 10,
    STACK_MIN_BITS = 14,
    STACK_MAX_BITS = 30,
    STACK_GRADES = STACK_MAX_BITS - STACK_MIN_BITS + 1,
    STACK_ROOM = 224,
};

/* The most that a thread caches while no loop runs to trim it: 16,384 default stacks. */
#define STACK_CACHE_WITHOUT_LOOP ((size_t)2 << 30)

/* Lives at the top of the stack that it describes, so its address is the first stack pointer. */
struct stack {
    union {
        char room[STACK_ROOM]; /* for the stack's user, in a page that is resident anyway */
        struct stack *next;    /* in a cache */
    };
    struct arena *arena;
    char *low;
    unsigned grade, annotation;
} __attribute__((aligned(64)));

struct stack_cache {
    size_t bytes;
    struct stack_shelf {
        struct stack *recent;
        struct stack *idle; /* nobody has needed these since stack_cache_age */
    } shelf[STACK_GRADES];
};

INLINE unsigned stack_grade_for(size_t size)
{
    return size <= 1U << STACK_MIN_BITS ? 0 : log2_ceiling(size) - STACK_MIN_BITS;
}

INLINE size_t stack_grade_size(unsigned grade)
{
    return (size_t)1 << (STACK_MIN_BITS + grade);
}

/* A stack from the arenas, or NULL. */
struct stack *stack_new(unsigned grade);
/* Gives a stack's memory back to the system at once. */
void stack_free(struct stack *stack);

/* Makes `size` bytes at `guard` fault, without a mapping of their own. False if the kernel cannot.
 */
bool stack_guard_install(void *guard, size_t size);

/* Zeroes the stack, so that stack_used measures its next user alone. */
void stack_clean(struct stack *stack);
size_t stack_used(const struct stack *stack);

/* A cached stack, or NULL. */
struct stack *stack_cache_take(struct stack_cache *cache, unsigned grade);

/* The same, if the shelf has a recent one. */
INLINE struct stack *stack_cache_pop(struct stack_cache *cache, unsigned grade)
{
    struct stack *stack = cache->shelf[grade].recent, *next = stack->next;
    cache->shelf[grade].recent = next;
    /* Not of NULL, which would walk the page tables each time. */
    for (int offset = -64; next && offset <= 64; offset += 64)
        __builtin_prefetch((char *)next + offset);
    cache->bytes -= stack_grade_size(grade);
    return stack;
}

/* Touches only the header, so the caller may still be running on the stack. */
INLINE void stack_cache_put(struct stack_cache *cache, struct stack *stack, unsigned grade)
{
    stack->next = cache->shelf[grade].recent;
    cache->shelf[grade].recent = stack;
    cache->bytes += stack_grade_size(grade);
}

/* Hands the arenas the stacks that nobody has needed since the last call. */
void stack_cache_age(struct stack_cache *cache);
/* Gives a slice of what was handed over back to the system. True if there is more. */
bool stack_purge(void);
/* Gives stacks back to the system until the cache holds at most `bytes`. */
void stack_cache_shrink(struct stack_cache *cache, size_t bytes);

#endif
