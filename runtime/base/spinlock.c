#include "base/spinlock.h"

#include "base/sys.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <time.h>

/* A holder whose locks keep being taken from it gets no more, since each costs an interrupt. */
enum { MAX_REVOKED = 64 };
enum { BACKOFF_MIN = 32, BACKOFF_MAX = 128 }; /* These count pauses. */

spin_t spin_epoch = 1;
spin_t memory_lock;
bool locks_are_sandboxed;
static uint8_t revoked[1024];

void spin_pause(unsigned *tries)
{
    if (++*tries < 64)
        cpu_relax();
    else if (locks_are_sandboxed)
        sys(futex, tries, FUTEX_WAIT_PRIVATE, *tries, &(struct timespec){.tv_nsec = 50000});
    else if (*tries < 128)
        sys(sched_yield, 0);
    else /* A real-time thread would yield to nobody. */
        sys(nanosleep, &(struct timespec){.tv_nsec = 50000}, NULL);
}

void spin_contend(spin_t *spin)
{
    unsigned tries = 0;
    do
        spin_pause(&tries);
    while (load_relaxed(spin) == spin_epoch || exchange(spin, spin_epoch) == spin_epoch);
}

lock_holder lock_holder_new(void)
{
    static lock_holder last = LOCK_UNBIASED;
    if (sys(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0))
        return LOCK_UNBIASED;
    lock_holder holder = fetch_add(&last, 1) + 1;
    store_relaxed(&revoked[holder % count_of(revoked)], 0);
    return max_of(holder, LOCK_UNBIASED);
}

static COLD void bias_revoke(struct lock *lock, lock_holder owner)
{
    store_ordered(&lock->owner, LOCK_SHARED);
    /* Should a sandbox refuse the fence, time drains the owner's store buffer. */
    if (!locks_are_sandboxed && sys(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0))
        sys(nanosleep, &(struct timespec){.tv_nsec = 1000000}, NULL);
    for (unsigned tries = 0; load_acquire(&lock->busy) == spin_epoch;)
        spin_pause(&tries);
    uint8_t *count = &revoked[owner % count_of(revoked)];
    if (load_relaxed(count) < MAX_REVOKED)
        fetch_add(count, 1);
}

/* Each look at a lock takes its cache line from the holder, which costs more than the work under
 * it. So the loser stays away for long enough that the winner can do a run of operations. */
static NOINLINE void lock_back_off(struct lock *lock)
{
    for (int pauses = BACKOFF_MIN; pauses <= BACKOFF_MAX; pauses *= 2) {
        for (int i = 0; i < pauses; i++)
            cpu_relax();
        if (spin_try(&lock->spin))
            return;
    }
    spin_contend(&lock->spin);
}

spin_t *lock_take_shared(struct lock *lock, lock_holder holder)
{
    if (unlikely(!spin_try(&lock->spin)))
        lock_back_off(lock);
    lock_holder owner = load_relaxed(&lock->owner);
    if (likely(owner == LOCK_SHARED))
        return &lock->spin;
    if (owner != LOCK_UNOWNED) {
        bias_revoke(lock, owner);
    } else {
        bool biased = holder != LOCK_UNBIASED &&
                      load_relaxed(&revoked[holder % count_of(revoked)]) < MAX_REVOKED;
        store_relaxed(&lock->owner, biased ? holder : LOCK_SHARED);
    }
    return &lock->spin;
}

void lock_after_fork(void)
{
    spin_epoch = spin_epoch % UINT8_MAX + 1;
}
