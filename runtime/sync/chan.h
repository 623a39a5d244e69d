#ifndef SYNC_CHAN_H
#define SYNC_CHAN_H

#include "core/wait.h"

/* A waiter's data is where its element is, or is to go. An element goes straight from a sender to
 * a waiting receiver, so nobody waits to receive while the buffer holds anything. */
struct co_chan {
    struct waitq receivers; /* Its lock guards the whole channel. */
    struct list senders;
    size_t element_size, capacity, count, oldest;
    bool closed;
    /* spin_for_burst keeps these for the receivers, and then for the senders. */
    uint8_t misses[2]; /* So many spins in a row have been in vain. */
    uint16_t skips[2]; /* So many more waits park without spinning. */
    char buffer[] __attribute__((aligned(16)));
};

/* Sends or receives if that needs no wait. It takes the channel's lock, and returns 0, EPIPE or
 * EAGAIN. */
int chan_try(env_t *env, co_chan_t *chan, bool sending, void *element);

/* Takes the channel's lock and enlists `waiter` for a wait on many. Returns false instead if the
 * operation needs no wait now. */
bool chan_enlist(env_t *env, co_chan_t *chan, bool sending, void *element, struct waiter *waiter);

#endif
