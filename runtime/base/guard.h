/* A guard is the pages below a stack, which fault when they are touched.
 *
 * From Linux 6.13 on a guard is a mark in the page tables. Before that it is a mapping, which also
 * cuts its neighbour in two, and vm.max_map_count limits those. So only a share of the stacks have
 * such a guard for good. Each of the rest borrows one before it runs, and keeps it until another
 * stack needs it. */
#ifndef BASE_GUARD_H
#define BASE_GUARD_H

#include "base/compiler.h"

/* Marks `size` bytes at `low` as a guard in the page tables. Returns false if the kernel cannot. */
bool guard_mark(void *low, size_t size);
void guard_unmark(void *low, size_t size);

/* Counts guards that are mappings for good, as they come and go. */
void guard_count(long change);
/* Returns whether those have used up their share of vm.max_map_count. */
bool guard_share_is_spent(void);

/* This is a borrowed guard. It is in place while a kernel thread holds it, and perhaps for longer.
 */
struct guard;

/* `protection` is that of the stack, which the guard's pages have while it is not in place. They
 * must be in the stack's mapping, and a page of that must have been written: Linux joins the parts
 * of a mapping again only if it was in use when it was cut. Returns NULL if memory or mappings have
 * run out. */
struct guard *guard_new(char *low, size_t size, int protection);
/* Nothing may be running on the stack. */
void guard_free(struct guard *guard);
/* Puts the guard in place, and never changes its pages again. */
void guard_settle(struct guard *guard);

/* These are the guards that one kernel thread holds. The record starts zeroed. */
struct guard_holder {
    struct loan *latest, *previous;
};

/* A kernel thread calls this before each switch to the guard's stack. The guard of the previous
 * call stays in place too, since the caller may still be running above it. Stops the process if no
 * mapping can be had. */
void guard_hold(struct guard_holder *holder, struct guard *guard);
/* The kernel thread runs above neither of its guards any more. */
void guard_let_go(struct guard_holder *holder);

#endif
