/* These locks are for a few instructions' work, and nobody parks under one. docs/architecture.md
 * gives the order in which they are taken. */
#ifndef BASE_SPINLOCK_H
#define BASE_SPINLOCK_H

#include "base/compiler.h"

/* A spin lock is held when it equals spin_epoch. The child of a fork has a new epoch, which frees
 * the locks of the threads that were left behind. */
typedef uint8_t spin_t;
extern INTERNAL spin_t spin_epoch;

void spin_contend(spin_t *spin);
/* Takes one step of waiting for another thread. `*tries` starts at 0. */
void spin_pause(unsigned *tries);

INLINE bool spin_try(spin_t *spin)
{
    spin_t epoch = spin_epoch;
    return __atomic_exchange_n(spin, epoch, __ATOMIC_ACQUIRE) != epoch;
}

INLINE void spin_take(spin_t *spin)
{
    if (unlikely(!spin_try(spin)))
        spin_contend(spin);
}

INLINE void spin_drop(spin_t *spin)
{
    store_release(spin, 0);
}

/* The first thread to take a biased lock pays for no atomic instruction, until a second thread
 * turns it into a spin lock for good.
 *
 * The owner stores `busy` and then loads `owner`. The second thread stores `owner` and then loads
 * `busy`. That needs a full fence on both sides; membarrier(2) lets the second thread supply the
 * owner's. */
struct lock {
    uint32_t owner;
    spin_t spin, busy;
} __attribute__((aligned(8)));
enum { LOCK_UNOWNED = 0, LOCK_SHARED = 1 };

/* A holder names the env that takes a lock. */
typedef uint32_t lock_holder;
/* A taker that wants no bias, or has no env, passes this. No lock is ever biased to it. */
#define LOCK_UNBIASED ((lock_holder)2)
/* Returns a new holder, or LOCK_UNBIASED if the kernel refuses membarrier. */
lock_holder lock_holder_new(void);

spin_t *lock_take_shared(struct lock *lock, lock_holder holder);

/* Takes the lock if it is biased to `holder`; release it with spin_drop(&lock->busy). */
INLINE bool lock_take_biased(struct lock *lock, lock_holder holder)
{
    if (unlikely(load_relaxed(&lock->owner) != holder))
        return false;
    store_relaxed(&lock->busy, spin_epoch);
    compiler_fence();
    if (likely(load_relaxed(&lock->owner) == holder))
        return true;
    spin_drop(&lock->busy);
    return false;
}

/* Returns what to pass to spin_drop. */
INLINE spin_t *lock_take(struct lock *lock, lock_holder holder)
{
    return lock_take_biased(lock, holder) ? &lock->busy : lock_take_shared(lock, holder);
}

/* Returns the lock that lock_take returned this for. */
INLINE struct lock *lock_held_as(spin_t *held)
{
    return (struct lock *)((uintptr_t)held & -sizeof(struct lock));
}

INLINE bool lock_is_biased(spin_t *held)
{
    return held == &lock_held_as(held)->busy;
}

/* This lock guards the process-wide allocators, and is held across fork so that the child finds
 * them whole. It may be taken under any other lock. */
extern INTERNAL spin_t memory_lock;

/* While this is set, locks make no system call but futex, which a sandbox for threads must allow.
 * No holder that may have a bias can be running. */
extern INTERNAL bool locks_are_sandboxed;

void lock_after_fork(void);

#endif
