/* These hooks are for pthread barriers. libc's barrier has no way to arrive without blocking, so a
 * barrier of one process is wholly corun's, for threads as well. hook/shared_barrier.c has the
 * other kind. */
#include "core/reentry.h"
#include "core/wait.h"
#include "hook/contend.h"
#include "hook/shared_barrier.h"

#include <linux/futex.h>

/* Read as libc's fields, this is over a billion threads at the barrier. */
#define BARRIER_MAGIC 0x636f72756e626172U

struct __attribute__((may_alias)) barrier {
    uint64_t magic;
    uint64_t arrivals;
    uint32_t count;
    uint32_t rounds;   /* that are complete; threads sleep on this word */
    uint32_t sleepers; /* threads, not coroutines */
    uint32_t users;    /* calls that will touch this memory again */
};
static_assert(sizeof(struct barrier) <= sizeof(pthread_barrier_t), "ours fits in libc's");

static struct barrier *barrier_of(pthread_barrier_t *barrier)
{
    struct barrier *self = (struct barrier *)barrier;
    return load_relaxed(&self->magic) == BARRIER_MAGIC ? self : NULL;
}

/* The coroutines of each round park on an address of their own, which no object can have. So a wake
 * proves that the round is complete, and they need not touch a barrier that may be gone by then. */
static const void *round_address(const struct barrier *self, uint32_t round)
{
    return (const void *)(((uintptr_t)self ^ (uintptr_t)round << 48) | ADDRESS_EXACT);
}

static bool round_is_complete(uint32_t rounds, uint32_t round)
{
    return (int32_t)(rounds - round) > 0;
}

static void round_complete(struct barrier *self, uint32_t round)
{
    fetch_add(&self->rounds, 1);
    if (load_ordered(&self->sleepers))
        sys(futex, &self->rounds, FUTEX_WAKE_PRIVATE, INT32_MAX);
    lock_wake(round_address(self, round), INT32_MAX);
    fetch_add(&self->users, -1);
}

static void round_block(struct barrier *self, uint32_t round)
{
    fetch_add(&self->sleepers, 1);
    for (uint32_t rounds; !round_is_complete(rounds = load_ordered(&self->rounds), round);)
        sys(futex, &self->rounds, FUTEX_WAIT_PRIVATE, rounds, NULL);
    fetch_add(&self->sleepers, -1);
    fetch_add(&self->users, -1);
}

static void round_park(struct barrier *self, uint32_t round)
{
    routine_t *co = routine_peek();
    bool shielded = co_shield(true);
    for (;;) {
        int error = address_enlist(co->env, round_address(self, round), ADDRESS_ANY,
                                   "pthread barrier", NEVER);
        bool complete = round_is_complete(load_ordered(&self->rounds), round);
        if (error && !complete) {
            yield_implicitly();
            continue;
        }
        fetch_add(&self->users, -1);
        if (complete && !error)
            address_retract(co->env);
        if (complete || !wait_park(co->env))
            break;
        fetch_add(&self->users, 1);
    }
    co_shield(shielded);
}

EXPORT int pthread_barrier_init(pthread_barrier_t *barrier, const pthread_barrierattr_t *attr,
                                unsigned count)
{
    int sharing = PTHREAD_PROCESS_PRIVATE;
    if (attr)
        pthread_barrierattr_getpshared(attr, &sharing);
    struct barrier *self = (struct barrier *)barrier;
    if (sharing != PTHREAD_PROCESS_PRIVATE) {
        self->magic = 0;
        return REAL(pthread_barrier_init)(barrier, attr, count);
    }
    if (!count || count >= INT32_MAX)
        return EINVAL;
    *self = (struct barrier){.magic = BARRIER_MAGIC, .count = count};
    return 0;
}

EXPORT int pthread_barrier_wait(pthread_barrier_t *barrier)
{
    struct barrier *self = barrier_of(barrier);
    if (!self)
        return (io_parks() ? shared_barrier_wait : REAL(pthread_barrier_wait))(barrier);
    fetch_add(&self->users, 1);
    uint64_t arrival = fetch_add(&self->arrivals, 1);
    uint32_t round = arrival / self->count;
    if (arrival % self->count == self->count - 1) {
        round_complete(self, round);
        return PTHREAD_BARRIER_SERIAL_THREAD;
    }
    (io_parks() ? round_park : round_block)(self, round);
    return 0;
}

/* Whoever has passed the barrier may destroy it, while others are still on their way out. */
EXPORT int pthread_barrier_destroy(pthread_barrier_t *barrier)
{
    struct barrier *self = barrier_of(barrier);
    if (!self)
        return REAL(pthread_barrier_destroy)(barrier);
    for (unsigned tries = 0; load_ordered(&self->users); spin_pause(&tries))
        if (io_parks())
            yield_implicitly();
    return 0;
}
