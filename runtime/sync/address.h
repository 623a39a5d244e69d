/* Coroutines wait on an address here, as futex(2) lets threads do. Only the address is used, never
 * what it points to, so it may be freed at any time. Waiters are woken oldest first. Each call
 * takes the lock of the address's shard itself, unless it says otherwise. */
#ifndef SYNC_ADDRESS_H
#define SYNC_ADDRESS_H

#include "core/routine.h"

#define ADDRESS_ANY UINT32_MAX
/* No object has an address with this bit. Only address_wake on such an address wakes its waiters.
 */
#define ADDRESS_EXACT ((uintptr_t)1 << 63)

struct waiter;

/* Does wait_begin and wait_enlist. The caller then tests its condition, and calls wait_park, or
 * address_retract if there is no need to wait. A waker's `mask` must share a bit with this one. */
int address_enlist(env_t *env, const void *address, uint32_t mask, const char *what,
                   int64_t deadline);

/* Does wait_enlist alone, for a wait on many. Returns false if memory has run out. */
bool address_enlist_waiter(env_t *env, const void *address, uint32_t mask, struct waiter *waiter);

/* Ends the wait that the caller began. Returns whether a wake had been spent on it already. */
bool address_retract(env_t *env);

/* Parks if *word == value, and gives EAGAIN if not. */
int address_wait(env_t *env, const uint32_t *word, uint32_t value, uint32_t mask, const char *what,
                 int64_t deadline);

/* Wakes up to `count` waiters, and returns how many. The caller changes the condition first, with
 * an atomic read-modify-write or a sequentially consistent store. */
int address_wake(const void *address, uint32_t mask, int count);

/* A signal handler, which may have interrupted the holder of a lock, calls this in place of
 * address_wake. It takes no lock. The next loop to run address_wake_deferred wakes all waiters of
 * the address, and possibly some others. */
void address_wake_later(const void *address);
void address_wake_deferred(void);

/* Moves up to `count` waiters to another address, and returns how many. */
int address_requeue(const void *from, const void *to, int count);

/* Wakes every waiter, on any address, whose mask is not ADDRESS_ANY and shares a bit with `mask`.
 */
void address_wake_marked(uint32_t mask);

/* Forgets every waiter. The child of a fork that keeps no coroutine calls it, and takes no lock. */
void address_table_abandon(void);

extern INTERNAL uint32_t address_queues[];
enum { ADDRESS_SHARD_BITS = 8 };

INLINE uint64_t address_hash(const void *address)
{
    return (uintptr_t)address * 0x9e3779b97f4a7c15U;
}

/* Returns false if the shard of this address has no queue. It takes no lock. */
INLINE bool address_may_have_waiters(const void *address)
{
    return load_ordered(&address_queues[address_hash(address) >> (64 - ADDRESS_SHARD_BITS)]);
}

#endif
