/* Each address with waiters has a queue, in one of several hash tables that grow. A waiter that
 * times out leaves its queue behind, empty; whoever passes it next frees it. */
#include "sync/address.h"

#include "base/pool.h"
#include "core/wait.h"

#include <string.h>

struct address_queue {
    struct list queue; /* A waiter's data is its mask. */
    const void *address;
    struct address_queue *next;
};

/* A shard's lock guards the shard and its queues. The functions here that are given a shard or a
 * queue rely on their caller to hold it, but for shard_wake. */
static struct shard {
    struct lock lock;
    size_t bucket_count; /* This is a power of two, or 0. */
    struct address_queue **buckets;
    struct address_queue *spare;
} __attribute__((aligned(32))) shards[1 << ADDRESS_SHARD_BITS];

/* This counts each shard's queues, and changes under the shard's lock. A waiter raises its count
 * with a read-modify-write before it tests its condition, and a waker reads it after changing the
 * condition, so one sees the other. */
uint32_t address_queues[1 << ADDRESS_SHARD_BITS];

/* Each slot has the address that a signal handler wants woken in that shard, or the shard's own
 * address if there are several. The slots are atomic, and no lock guards them. */
static const void *deferred[count_of(shards)];

static struct shard *shard_of(const void *address)
{
    return &shards[address_hash(address) >> (64 - ADDRESS_SHARD_BITS)];
}

static uint32_t *count_of_shard(const struct shard *shard)
{
    return &address_queues[shard - shards];
}

static struct address_queue **bucket_of(const struct shard *shard, const void *address)
{
    return &shard->buckets[address_hash(address) >> 24 & (shard->bucket_count - 1)];
}

static void queue_free(struct shard *shard, struct address_queue **at)
{
    struct address_queue *queue = *at;
    *at = queue->next;
    store_relaxed(count_of_shard(shard), *count_of_shard(shard) - 1);
    if (shard->spare)
        pool_free(queue, sizeof *queue);
    else
        shard->spare = queue;
}

/* Returns the link to the address's queue, or the end of its chain. The shard must have buckets. */
static struct address_queue **queue_find(struct shard *shard, const void *address)
{
    struct address_queue **at = bucket_of(shard, address);
    while (*at && (*at)->address != address) {
        if ((*at)->queue.first)
            at = &(*at)->next;
        else
            queue_free(shard, at);
    }
    return at;
}

static void shard_grow(struct shard *shard)
{
    size_t old_count = shard->bucket_count, count = old_count ? 2 * old_count : 4;
    struct address_queue **old = shard->buckets, **buckets = pool_zalloc(count * sizeof *buckets);
    if (!buckets)
        return;
    shard->buckets = buckets;
    shard->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (struct address_queue *queue = old[i], *next; queue; queue = next) {
            struct address_queue **bucket = bucket_of(shard, queue->address);
            next = queue->next;
            queue->next = *bucket;
            *bucket = queue;
        }
    }
    pool_free(old, old_count * sizeof *old);
}

static struct address_queue *queue_obtain(struct shard *shard, const void *address)
{
    if (*count_of_shard(shard) >= shard->bucket_count)
        shard_grow(shard);
    if (!shard->bucket_count)
        return NULL;
    struct address_queue **at = queue_find(shard, address);
    if (!*at) {
        struct address_queue *queue = shard->spare ? shard->spare : pool_alloc(sizeof *queue);
        if (!queue)
            return NULL;
        shard->spare = NULL;
        *queue = (struct address_queue){.address = address};
        *at = queue;
        fetch_add(count_of_shard(shard), 1);
    }
    return *at;
}

inline bool address_enlist_waiter(env_t *env, const void *address, uint32_t mask,
                                  struct waiter *waiter)
{
    struct shard *shard = shard_of(address);
    spin_t *held = lock_take(&shard->lock, env->holder);
    struct address_queue *queue = queue_obtain(shard, address);
    if (queue)
        wait_enlist(&queue->queue, held, waiter, (void *)(uintptr_t)mask);
    spin_drop(held);
#ifndef __x86_64__
    /* The caller's test may be a relaxed load of libc's, which could pass the raising of the count.
     */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
    return queue;
}

int address_enlist(env_t *env, const void *address, uint32_t mask, const char *what,
                   int64_t deadline)
{
    int error = wait_begin(env, what, deadline);
    if (error || address_enlist_waiter(env, address, mask, &env->current->wait->own))
        return error;
    wait_retract(env);
    return ENOMEM;
}

bool address_retract(env_t *env)
{
    if (wait_retract(env))
        return false;
    wait_park(env);
    return true;
}

int address_wait(env_t *env, const uint32_t *word, uint32_t value, uint32_t mask, const char *what,
                 int64_t deadline)
{
    if (load_ordered(word) != value)
        return EAGAIN;
    int error = address_enlist(env, word, mask, what, deadline);
    if (error)
        return error;
    if (load_ordered(word) == value)
        return wait_park(env);
    return address_retract(env) ? 0 : EAGAIN;
}

static int queue_claim(env_t *env, struct list *queue, uint32_t mask, int count,
                       struct woken *woken)
{
    int claimed = 0;
    list_for_each(link, queue) {
        if (claimed == count)
            break;
        if ((uintptr_t)waiter_of(link)->data & mask && waiter_claim(env, waiter_of(link))) {
            woken_add(woken, waiter_of(link));
            claimed++;
        }
    }
    return claimed;
}

int address_wake(const void *address, uint32_t mask, int count)
{
    if (!address_may_have_waiters(address))
        return 0;
    env_t *env = env_peek();
    struct shard *shard = shard_of(address);
    struct woken woken = {0};
    int claimed = 0;
    spin_t *held = lock_take(&shard->lock, holder_of(env));
    struct address_queue **at = queue_find(shard, address);
    if (*at) {
        claimed = queue_claim(env, &(*at)->queue, mask, count, &woken);
        if (!(*at)->queue.first)
            queue_free(shard, at);
    }
    spin_drop(held);
    woken_wake(env, &woken, 0);
    return claimed;
}

int address_requeue(const void *from, const void *to, int count)
{
    if (from == to || !address_may_have_waiters(from))
        return 0;
    lock_holder holder = holder_of(env_peek());
    struct shard *source = shard_of(from), *target = shard_of(to);
    spin_t *low = lock_take(&min_of(source, target)->lock, holder);
    spin_t *high = source == target ? NULL : lock_take(&max_of(source, target)->lock, holder);
    /* Finding a queue frees the empty ones on the way, so the one that may be empty comes last. */
    struct address_queue *old = *queue_find(source, from);
    struct address_queue *fresh = old && old->queue.first ? queue_obtain(target, to) : NULL;
    int moved = 0;
    for (; fresh && moved < count && old->queue.first; moved++) {
        struct waiter *waiter = waiter_of(old->queue.first);
        list_remove(&old->queue, &waiter->link);
        wait_enlist(&fresh->queue, target > source ? high : low, waiter, waiter->data);
    }
    if (high)
        spin_drop(high);
    spin_drop(low);
    /* If there is no memory for the new queue, the waiters are woken instead. */
    return old && !fresh ? address_wake(from, ADDRESS_ANY, count) : moved;
}

void address_table_abandon(void)
{
    memset(shards, 0, sizeof shards);
    memset(address_queues, 0, sizeof address_queues);
}

/* Takes the shard's lock and wakes its waiters. With `marked`, it passes over the addresses whose
 * oldest waiter has the mask ADDRESS_ANY. It always passes over those with ADDRESS_EXACT. */
static void shard_wake(struct shard *shard, uint32_t mask, bool marked)
{
    env_t *env = env_peek();
    struct woken woken = {0};
    spin_t *held = lock_take(&shard->lock, holder_of(env));
    for (size_t i = 0; i < shard->bucket_count; i++) {
        for (struct address_queue *at = shard->buckets[i]; at; at = at->next) {
            struct link *first = at->queue.first;
            if ((uintptr_t)at->address & ADDRESS_EXACT)
                continue;
            if (first && (!marked || (uintptr_t)waiter_of(first)->data != ADDRESS_ANY))
                queue_claim(env, &at->queue, mask, INT32_MAX, &woken);
        }
    }
    spin_drop(held);
    woken_wake(env, &woken, 0);
}

void address_wake_marked(uint32_t mask)
{
    for (struct shard *shard = shards; shard < shards + count_of(shards); shard++)
        if (load_ordered(count_of_shard(shard)))
            shard_wake(shard, mask, true);
}

void address_wake_later(const void *address)
{
    if (!address_may_have_waiters(address))
        return;
    struct shard *shard = shard_of(address);
    const void **slot = &deferred[shard - shards], *present = NULL;
    if (!compare_swap(slot, &present, address) && present != address)
        store_ordered(slot, shard);
    env_request_all(REQUEST_CALL);
}

void address_wake_deferred(void)
{
    for (size_t i = 0; i < count_of(shards); i++) {
        const void *address = load_ordered(&deferred[i]) ? exchange(&deferred[i], NULL) : NULL;
        if (address == &shards[i])
            shard_wake(&shards[i], ADDRESS_ANY, false);
        else if (address)
            address_wake(address, ADDRESS_ANY, INT32_MAX);
    }
}
