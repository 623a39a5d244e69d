#include "launcher/thread/stack.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/pool.h"
#include "base/spinlock.h"
#include "core/host.h"
#include "launcher/thread/ranges.h"

#include <sys/mman.h>

enum {
    STACK_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK,
    NEAR_STACK_POINTER = 256 << 10,
    /* Unmapping a stack between two others cuts their mapping in two. Once the stacks are in this
     * many pieces, such a stack stays mapped, vacant. */
    MOST_RUNS = 4096,
    VACANT_LISTS = 61,
};
/* The pages of one stack are dropped at most this often. */
#define DROP_INTERVAL MILLISECOND

enum stack_kind {
    STACK_MARKED,    /* Its guard is in the page tables, or is empty. */
    STACK_MAPPED,    /* Its guard is a mapping for good. */
    STACK_BORROWING, /* It has `guard`. */
    STACK_VACANT,    /* libc has freed it. */
};

/* A thread has started on this stack. libc may keep it for other threads, until it unmaps it. */
struct known_stack {
    struct range range;
    char *low; /* The guard starts the range, and ends here. */
    enum stack_kind kind;
    struct guard *guard;
    struct link link; /* This links a list of vacant stacks. */
};

/* memory_lock guards these, so that the child of a fork finds them whole: there libc reuses the
 * stacks of the threads that were left behind. */
static struct ranges known;
static struct list vacant[VACANT_LISTS]; /* A hash of the size chooses the list. */

static struct known_stack *stack_of(struct range *range)
{
    return range ? container_of(range, struct known_stack, range) : NULL;
}

static size_t size_of(const struct known_stack *stack)
{
    return stack->range.end - stack->range.base;
}

static struct list *vacant_list(size_t size)
{
    return &vacant[size % VACANT_LISTS];
}

static struct known_stack *known_find(const char *base, const char *end)
{
    spin_take(&memory_lock);
    struct range *range = ranges_find(&known, base, end);
    spin_drop(&memory_lock);
    return stack_of(range);
}

/* The caller holds memory_lock. */
static void known_remove(struct known_stack *stack)
{
    ranges_remove(&known, &stack->range);
    if (stack->kind == STACK_VACANT)
        list_remove(vacant_list(size_of(stack)), &stack->link);
}

/* Takes over a guard that is a mapping of libc's. After any failure it is still that. */
static enum stack_kind guard_take_over(struct known_stack *stack, int protection)
{
    char *base = stack->range.base;
    size_t size = stack->low - base;
    if (!size)
        return STACK_MARKED;
    if (guard_mark(base, size)) {
        sys(mprotect, base, size, protection);
        return STACK_MARKED;
    }
    if (guard_share_is_spent() && !sys(mprotect, base, size, protection)) {
        stack->guard = guard_new(base, size, protection);
        if (stack->guard) {
            return STACK_BORROWING;
        }
        sys(mprotect, base, size, PROT_NONE);
    }
    guard_count(1);
    return STACK_MAPPED;
}

static void guard_give_up(struct known_stack *stack)
{
    if (stack->kind == STACK_MAPPED) {
        guard_count(-1);
    } else if (stack->kind == STACK_BORROWING) {
        guard_free(stack->guard);
    }
}

char *thread_stack_adopt(struct thread_stack *child, struct thread_stack *parent, const char *base,
                         char *sp)
{
    struct fresh_stack fresh = parent->fresh;
    struct known_stack *stack = NULL;
    parent->fresh = (struct fresh_stack){0};
    if (fresh.low && sp > fresh.low && sp <= fresh.end) {
        stack = pool_alloc(sizeof *stack);
        if (!stack)
            return NULL;
        *stack =
            (struct known_stack){.range = {.base = fresh.base, .end = fresh.end}, .low = fresh.low};
        stack->kind = guard_take_over(stack, fresh.protection);
        spin_take(&memory_lock);
        ranges_insert(&known, &stack->range);
        spin_drop(&memory_lock);
    } else {
        stack = known_find(sp - 1, sp);
    }
    child->guard = stack ? stack->guard : NULL;
    /* The program may have mapped memory as libc does, and supplied a part of it. */
    child->low = stack && stack->range.base == base ? stack->low : NULL;
    return stack ? stack->low : NULL;
}

/* The memory from `base` to `end` is about to be unmapped or replaced. */
static void stacks_forget(const char *base, const char *end)
{
    for (struct known_stack *stack; (stack = known_find(base, end));) {
        spin_take(&memory_lock);
        known_remove(stack);
        spin_drop(&memory_lock);
        guard_give_up(stack);
        pool_free(stack, sizeof *stack);
    }
}

/* The caller holds memory_lock. */
static bool must_stay_mapped(const struct known_stack *stack)
{
    return known.runs >= MOST_RUNS && stack->kind != STACK_MAPPED &&
           ranges_neighbours(&known, &stack->range) == 2;
}

/* Moves the stack at `address` to `gone`, if it is vacant. The caller holds memory_lock. */
static struct known_stack *vacant_remove(const char *address, struct list *gone)
{
    struct known_stack *stack = stack_of(ranges_at(&known, address));
    if (!stack || stack->kind != STACK_VACANT)
        return NULL;
    known_remove(stack);
    list_push(gone, &stack->link);
    return stack;
}

/* Frees a stack. Vacant ones that adjoin it are unmapped with it. */
static void stack_unmap(struct known_stack *stack)
{
    char *base = stack->range.base, *end = stack->range.end;
    guard_give_up(stack);
    spin_take(&memory_lock);
    if (must_stay_mapped(stack)) {
        sys(madvise, base, end - base, MADV_DONTNEED);
        stack->kind = STACK_VACANT;
        stack->guard = NULL;
        list_push(vacant_list(end - base), &stack->link);
        spin_drop(&memory_lock);
        return;
    }
    struct list gone = {0};
    known_remove(stack);
    list_push(&gone, &stack->link);
    while ((stack = vacant_remove(base - 1, &gone)))
        base = stack->range.base;
    while ((stack = vacant_remove(end, &gone)))
        end = stack->range.end;
    spin_drop(&memory_lock);
    sys_unmap(base, end - base);
    list_for_each(link, &gone)
        pool_free(container_of(link, struct known_stack, link), sizeof *stack);
}

/* Returns the address of a vacant stack of this size, which is the caller's from now on; or NULL.
 */
static char *vacant_take(size_t size)
{
    spin_take(&memory_lock);
    struct link *first = vacant_list(size)->first;
    struct known_stack *stack = first ? container_of(first, struct known_stack, link) : NULL;
    char *base = stack && size_of(stack) == size ? stack->range.base : NULL;
    if (base)
        known_remove(stack);
    spin_drop(&memory_lock);
    if (base)
        pool_free(stack, sizeof *stack);
    return base;
}

/* libc maps a stack with no access, and then opens all but the guard. It maps one open if that is
 * to have no guard, or from glibc 2.42 on if it will mark the guard itself. */
static long stack_map(struct fresh_stack *fresh, struct sys_call call)
{
    size_t size = round_up(call.arg[1], sys_page_size());
    char *base = vacant_take(size);
    call.arg[0] = (long)base;
    /* Neighbouring stacks will merge, and fork refuses one accounted mapping larger than memory. */
    call.arg[3] |= MAP_NORESERVE | (base ? MAP_FIXED : 0);
    long result = sys_make(&call);
    if (sys_failed(result))
        return result;
    base = (char *)result;
    sys_keep_sparse(base, size);
    *fresh = (struct fresh_stack){
        .base = base, .low = (int)call.arg[2] == PROT_NONE ? NULL : base, .end = base + size};
    return result;
}

/* The protection from `base` to `end` is about to change, as it does when libc reuses a stack with
 * another size of guard. What the caller asks for must hold for our guards' pages too. */
static void guards_give_way(char *base, char *end, int protection)
{
    for (struct known_stack *stack; (stack = known_find(base, end)); base = stack->range.end) {
        char *first = max_of(base, stack->range.base);
        if (first >= stack->low)
            continue;
        if (stack->kind == STACK_BORROWING)
            guard_settle(stack->guard);
        else if (stack->kind == STACK_MARKED && protection != PROT_NONE)
            guard_unmark(first, min_of(end, stack->low) - first);
    }
}

long thread_stack_call(struct thread_stack *self, const struct sys_call *call)
{
    struct fresh_stack *fresh = &self->fresh;
    char *base = (char *)call->arg[0];
    char *end = (char *)round_up((uintptr_t)base + call->arg[1], sys_page_size());
    int protection = (int)call->arg[2], flags = (int)call->arg[3];
    if (call->number == SYS_mmap && !(flags & MAP_FIXED))
        return flags == STACK_FLAGS && !base ? stack_map(fresh, *call)
                                             : HOST_BRIEFLY(sys_make(call));

    if (call->number == SYS_mprotect && !fresh->low && base > fresh->base && end == fresh->end) {
        fresh->low = base;
        fresh->protection = protection;
    } else if (base < fresh->end && end > fresh->base) {
        *fresh = (struct fresh_stack){0};
    }
    if (call->number == SYS_mprotect) {
        guards_give_way(base, end, protection);
        return HOST_BRIEFLY(sys_make(call));
    }
    struct known_stack *stack = known_find(base, end);
    if (call->number == SYS_munmap && stack && stack->kind != STACK_VACANT &&
        stack->range.base == base && stack->range.end == end) {
        stack_unmap(stack);
        return 0;
    }
    if (stack)
        stacks_forget(base, end);
    return HOST_BRIEFLY(sys_make(call));
}

long thread_stack_advise(struct dropped_stack *last, const struct sys_call *call, const char *sp,
                         int64_t now)
{
    const char *low = (const char *)call->arg[0], *end = low + call->arg[1];
    /* libc gives back the stack below a thread that is ending. That is a third of the cost of a
     * short thread, and the next one is about to use the pages. */
    if ((int)call->arg[2] == MADV_DONTNEED && end <= sp && sp - end < NEAR_STACK_POINTER) {
        if (last->low == low && now - last->at < DROP_INTERVAL)
            return 0;
        *last = (struct dropped_stack){low, now};
    }
    return sys_make(call);
}
