#include "hook/claim.h"

#include "base/pool.h"
#include "core/env.h"
#include "hook/contend.h"

bool claims_are_used;

/* These are indexed by descriptor. Each lock guards its list. */
static struct bucket {
    struct lock lock;
    struct claim *claims;
} buckets[4096];

static struct bucket *bucket_of(const FILE *file)
{
    return &buckets[(uintptr_t)file / sizeof *file % count_of(buckets)];
}

/* Returns where the FILE's claim is linked, or the end of the list. The caller holds the bucket's
 * lock. */
static struct claim **claim_find(struct bucket *bucket, const FILE *file)
{
    struct claim **at = &bucket->claims;
    while (*at && (*at)->file != file)
        at = &(*at)->next;
    return at;
}

int claim_take(FILE *file, struct claim **claim)
{
    struct bucket *bucket = bucket_of(file);
    if (stream_descriptor(file) < 0)
        return ENOMEM;
    if (!load_relaxed(&claims_are_used))
        store_relaxed(&claims_are_used, true);
    routine_t *self = routine_peek();
    spin_t *held = lock_take(&bucket->lock, holder_of(env_peek()));
    struct claim **at = claim_find(bucket, file), *found = *at;
    if (!found && (found = pool_alloc(sizeof *found))) {
        *found = (struct claim){.file = file, .owner = self};
        store_release(at, found);
    }
    int error = !found ? ENOMEM : found->owner != self ? EBUSY : 0;
    if (!error)
        found->depth++;
    spin_drop(held);
    if (claim)
        *claim = error ? NULL : found;
    return error;
}

void claim_drop(routine_t *owner, void *file)
{
    struct bucket *bucket = bucket_of(file);
    if (!load_ordered(&bucket->claims))
        return;
    spin_t *held = lock_take(&bucket->lock, holder_of(env_peek()));
    struct claim **at = claim_find(bucket, file), *claim = *at;
    bool owned = claim && claim->owner == owner, ended = owned && --claim->depth == 0;
    if (owned)
        store_relaxed(&claim->flushing, false);
    if (ended)
        store_ordered(at, claim->next);
    spin_drop(held);
    if (ended) {
        pool_free(claim, sizeof *claim);
        lock_wake(file, 1);
    }
}

struct claim_status claim_status(FILE *file)
{
    struct claim_status status = {0};
    struct bucket *bucket = bucket_of(file);
    if (likely(!load_ordered(&bucket->claims)))
        return status;
    env_t *env = env_peek();
    spin_t *held = lock_take(&bucket->lock, holder_of(env));
    const struct claim *claim = *claim_find(bucket, file);
    if (claim) {
        status.owner = claim->owner;
        status.flushing = load_relaxed(&claim->flushing);
        status.on_this_thread = load_relaxed(&claim->owner->env) == env;
        if (status.on_this_thread && status.flushing)
            status.unsent = claim->unsent;
    }
    spin_drop(held);
    return status;
}

void claims_after_fork(const env_t *survivor, bool keep_siblings)
{
    for (size_t i = 0; claims_are_used && i < count_of(buckets); i++) {
        for (struct claim **at = &buckets[i].claims, *claim; (claim = *at);) {
            const routine_t *owner = claim->owner;
            if (owner->env == survivor && (keep_siblings || owner->state == ROUTINE_RUNNING)) {
                at = &claim->next;
            } else {
                *at = claim->next;
                pool_free(claim, sizeof *claim);
            }
        }
    }
}

int stream_descriptor(FILE *file)
{
    int saved_errno = errno, fd = fileno_unlocked(file);
    errno = saved_errno;
    return fd;
}
