/* A turnstile lists the coroutines that wait for one of libc's locks, oldest first. libc's objects
 * have no room for a queue, so a turnstile is found by the lock's address, and exists only while it
 * has waiters.
 *
 * Only the first waiter of each side tries the lock, so a release costs the same however many wait.
 * A newcomer may try it too, which spares a busy lock a switch for each use. Once a first waiter is
 * overdue, everyone younger defers to it. */
#ifndef HOOK_TURNSTILE_H
#define HOOK_TURNSTILE_H

#include "base/list.h"

/* Only an rwlock has waiters on the shared side. */
enum side { SIDE_EXCLUSIVE, SIDE_SHARED, SIDES };

/* A turn is one waiter's place. The lock of its turnstile's bucket guards changes to it. */
struct turn {
    struct link link;
    const void *object;
    int64_t since;
    enum side side;
    uint32_t first; /* its address is woken when this becomes 1 */
    bool overdue;
    unsigned generation;
};

/* Returns NULL if memory has run out. */
struct turn *turnstile_join(const void *object, enum side side);
/* Frees the turn, and wakes the waiter that becomes first. */
void turnstile_leave(struct turn *turn);
void turnstile_mark_overdue(struct turn *turn);

/* Says whether an older waiter is overdue. `turn` is NULL for a newcomer. With `writers_first`, any
 * exclusive waiter counts, unless `turn` is older than it and overdue. */
bool turnstile_defers(const void *object, const struct turn *turn, bool writers_first);

/* This counts the overdue waiters of all locks. */
extern INTERNAL unsigned turnstile_overdue;

/* The child of a fork starts with no turnstile. This wakes the waiters that it has kept, so that
 * they find their turns void and join again. */
void turnstile_after_fork(void);
enum { WOKEN_BY_FORK = 1 << 29 };
bool turn_is_void(const struct turn *turn);

#endif
