#include "sync/chan.h"

#include "core/share.h"
#include "sync/object.h"

#include <string.h>

#define SPIN_INTERVAL MICROSECOND
enum { SPINS = 5, BURST = 4, MISSES_MAX = 12, PREFETCH_BYTES = 1024 };

static size_t chan_size(size_t element_size, size_t capacity)
{
    return sizeof(co_chan_t) + element_size * capacity;
}

co_chan_t *co_chan_alloc(size_t element_size, size_t capacity)
{
    if (element_size > SIZE_MAX / 2 / max_of(capacity, 1)) {
        errno = EINVAL;
        return NULL;
    }
    co_chan_t *chan = object_new(chan_size(element_size, capacity));
    if (chan) {
        chan->element_size = element_size;
        chan->capacity = capacity;
    }
    return chan;
}

int co_chan_free(co_chan_t *chan)
{
    if (!chan)
        return EINVAL;
    return object_free(chan, chan_size(chan->element_size, chan->capacity), &chan->senders);
}

INLINE void element_copy(const co_chan_t *chan, void *to, const void *from)
{
    if (unlikely(!to))
        return;
    if (chan->element_size == 8)
        memcpy(to, from, 8);
    else if (chan->element_size == 4)
        memcpy(to, from, 4);
    else if (chan->element_size)
        memcpy(to, from, chan->element_size);
}

INLINE void buffer_push(co_chan_t *chan, const void *element)
{
    size_t index = chan->oldest + chan->count;
    store_relaxed(&chan->count, chan->count + 1);
    if (index >= chan->capacity)
        index -= chan->capacity;
    element_copy(chan, chan->buffer + index * chan->element_size, element);
}

INLINE void buffer_pop(co_chan_t *chan, void *element)
{
    element_copy(chan, element, chan->buffer + chan->oldest * chan->element_size);
    chan->oldest = chan->oldest + 1 == chan->capacity ? 0 : chan->oldest + 1;
    store_relaxed(&chan->count, chan->count - 1);
}

INLINE struct list *queue_for(co_chan_t *chan, bool sending)
{
    return sending ? &chan->senders : &chan->receivers.waiters;
}

/* The caller holds the channel's lock as `held`. This drops it, unless it returns EAGAIN. */
INLINE int transfer(env_t *env, co_chan_t *chan, spin_t *held, bool sending, void *element)
{
    if (unlikely(chan->closed) && (sending || !chan->count))
        return object_leave(held, EPIPE);
    struct waiter *peer = waitq_claim(env, queue_for(chan, !sending));
    if (sending && peer) {
        element_copy(chan, peer->data, element);
    } else if (sending && chan->count < chan->capacity) {
        buffer_push(chan, element);
    } else if (!sending && chan->count) {
        buffer_pop(chan, element);
        if (peer)
            buffer_push(chan, peer->data);
    } else if (peer) {
        element_copy(chan, element, peer->data);
    } else {
        return EAGAIN;
    }
    spin_drop(held);
    if (peer)
        wait_wake(env, peer->co, 0);
    return 0;
}

INLINE const char *name_for(bool sending)
{
    return sending ? "channel send" : "channel receive";
}

/* The peer cannot reach an element on a shared stack, so a copy waits in the scratch space. This
 * drops the channel's lock, `held`. */
static NOINLINE int wait_with_copy(env_t *env, co_chan_t *chan, spin_t *held, bool sending,
                                   void *element, int64_t deadline)
{
    size_t size = chan->element_size;
    void *copy = wait_scratch(env->current, size);
    if (!copy)
        return object_leave(held, ENOMEM);
    if (sending)
        memcpy(copy, element, size);
    int error = wait_on(env, queue_for(chan, sending), held, name_for(sending), deadline, copy);
    if (!error && !sending)
        memcpy(element, copy, size);
    return error;
}

/* Returns how many operations of one kind the buffer allows. Without the lock that is a hint. */
INLINE size_t buffer_allows(const co_chan_t *chan, bool sending)
{
    size_t count = load_relaxed(&chan->count);
    return sending ? chan->capacity - count : count;
}

/* On x86-64 the built-in fetches only for reading, unless the compiler is told the processor. */
INLINE void prefetch_to_write(const char *address)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Fetches the slots that the next operations of one kind will use, so that their cache misses
 * overlap. The caller holds the channel's lock. */
static void buffer_prefetch(const co_chan_t *chan, bool sending)
{
    size_t size = chan->capacity * chan->element_size;
    size_t start = (chan->oldest + (sending ? chan->count : 0)) * chan->element_size;
    size_t end = start + min_of(buffer_allows(chan, sending) * chan->element_size, PREFETCH_BYTES);
    for (size_t at = start; at < end; at += 64) {
        const char *slot = chan->buffer + (at < size ? at : at - size);
        if (sending)
            prefetch_to_write(slot);
        else
            __builtin_prefetch(slot);
    }
}

/* Once one end of a stream between threads parks, each element costs the other end a wake, which
 * makes that end too slow ever to fill or drain the buffer. So this leaves the channel alone for a
 * moment, in which a running peer can do a burst of operations. Where no burst comes, ever more
 * waits skip this. It drops `held` meanwhile, and returns with the channel's lock taken again. */
static NOINLINE spin_t *spin_for_burst(env_t *env, co_chan_t *chan, spin_t *held, bool sending)
{
    if (chan->skips[sending]) {
        chan->skips[sending]--;
        return held;
    }
    /* The thread's other coroutines are due a turn when the round is over. */
    int64_t now = clock_now();
    if (now - env->sched.round_began > ROUND_TIME)
        return held;
    spin_drop(held);
    /* Coming back in mid-burst would send the lock's cache line to and fro for each element. */
    for (int i = 0; i < SPINS && buffer_allows(chan, sending) < chan->capacity; i++)
        for (int64_t until = now + SPIN_INTERVAL; now < until; now = clock_now())
            cpu_relax();
    held = waitq_lock(env, &chan->receivers);
    buffer_prefetch(chan, sending);
    bool paid = buffer_allows(chan, sending) >= BURST;
    chan->misses[sending] = paid ? 0 : min_of(chan->misses[sending] + 1, MISSES_MAX);
    chan->skips[sending] = (1U << chan->misses[sending]) - 1;
    return held;
}

/* `held` is the channel's lock if the caller has taken it, or NULL. This drops it. */
INLINE int transfer_or_wait(co_chan_t *chan, void *element, co_time_t timeout, spin_t *held,
                            bool sending)
{
    env_t *env = env_peek();
    if (!held) {
        if (unlikely(!chan || !(env = env_get())))
            return chan ? ENOMEM : EINVAL;
        held = waitq_lock(env, &chan->receivers);
    }
    if (unlikely(sending && !element && chan->element_size))
        return object_leave(held, EINVAL);
    int error = transfer(env, chan, held, sending, element);
    /* A lock that is still biased has no peer on another thread. */
    if (error == EAGAIN && timeout && chan->capacity >= BURST && !lock_is_biased(held)) {
        held = spin_for_burst(env, chan, held, sending);
        error = transfer(env, chan, held, sending, element);
    }
    if (error != EAGAIN)
        return error;
    int64_t deadline = deadline_after(timeout);
    if (unlikely(routine_stack_hides(env->current, element)))
        return wait_with_copy(env, chan, held, sending, element, deadline);
    return wait_on(env, queue_for(chan, sending), held, name_for(sending), deadline, element);
}

static NOINLINE int send_slow(co_chan_t *chan, void *element, co_time_t timeout, spin_t *held)
{
    return transfer_or_wait(chan, element, timeout, held, true);
}

static NOINLINE int recv_slow(co_chan_t *chan, void *element, co_time_t timeout, spin_t *held)
{
    return transfer_or_wait(chan, element, timeout, held, false);
}

/* On an empty channel, handing a word to a coroutine of this thread makes no call and so saves no
 * register. The same goes for waiting without a timeout. */
INLINE int operate(co_chan_t *chan, bool sending, void *element, co_time_t timeout)
{
    env_t *env = env_peek();
    spin_t *held = object_lock_fast(env, chan) ? &chan->receivers.lock.busy : NULL;
    if (likely(held && element && !chan->count && !chan->closed)) {
        struct list *peers = queue_for(chan, !sending);
        void *theirs = peers->first ? waiter_of(peers->first)->data : NULL;
        if (theirs && chan->element_size == sizeof(long) &&
            waiter_wake_fast(env, peers, waiter_of(peers->first))) {
            memcpy(sending ? theirs : element, sending ? element : theirs, sizeof(long));
            return object_leave(held, 0);
        }
        if (!peers->first && !(sending && chan->capacity) && timeout < 0 &&
            wait_is_plain(env->current) && !(env->current->flags & ROUTINE_SHARED))
            return wait_on_fast(env, queue_for(chan, sending), held, name_for(sending), element);
    }
    return (sending ? send_slow : recv_slow)(chan, element, timeout, held);
}

int co_chan_send(co_chan_t *chan, const void *element, co_time_t timeout)
{
    return operate(chan, true, (void *)element, timeout);
}

int co_chan_recv(co_chan_t *chan, void *element, co_time_t timeout)
{
    return operate(chan, false, element, timeout);
}

int co_chan_close(co_chan_t *chan)
{
    OBJECT_ENTER(chan);
    if (chan->closed)
        return object_leave(held, EPIPE);
    chan->closed = true;
    struct woken woken = {0};
    waitq_claim_all(env, &chan->receivers.waiters, &woken);
    waitq_claim_all(env, &chan->senders, &woken);
    spin_drop(held);
    woken_wake(env, &woken, EPIPE);
    return 0;
}

int chan_try(env_t *env, co_chan_t *chan, bool sending, void *element)
{
    spin_t *held = waitq_lock(env, &chan->receivers);
    int error = transfer(env, chan, held, sending, element);
    return error == EAGAIN ? object_leave(held, error) : error;
}

bool chan_enlist(env_t *env, co_chan_t *chan, bool sending, void *element, struct waiter *waiter)
{
    spin_t *held = waitq_lock(env, &chan->receivers);
    bool ready = chan->closed || buffer_allows(chan, sending) ||
                 waitq_peek(queue_for(chan, !sending), waiter->co);
    if (!ready)
        wait_enlist(queue_for(chan, sending), held, waiter, element);
    spin_drop(held);
    return !ready;
}
