#include "hook/claim.h"

#include "base/pool.h"
#include "fd/fd.h"
#include "hook/contend.h"

bool claims_are_used;

/* Where the FILE's claim is linked, or the end of the list. The caller holds the entry's lock. */
static struct claim **claim_find(struct fd_entry *entry, const FILE *file)
{
    struct claim **at = &entry->claims;
    while (*at && (*at)->file != file)
        at = &(*at)->next;
    return at;
}

static struct fd_entry *entry_with_claims(const FILE *file)
{
    struct fd_entry *entry = fd_find(file->_fileno);
    return entry && load_ordered(&entry->claims) ? entry : NULL;
}

int claim_take(FILE *file, struct claim **claim)
{
    struct fd_entry *entry = fd_entry_of(file->_fileno);
    if (!entry)
        return ENOMEM;
    if (!load_relaxed(&claims_are_used))
        store_relaxed(&claims_are_used, true);
    routine_t *self = routine_peek();
    spin_t *held = fd_lock(env_peek(), entry);
    struct claim **at = claim_find(entry, file), *found = *at;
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
    struct fd_entry *entry = entry_with_claims(file);
    if (!entry)
        return;
    spin_t *held = fd_lock(env_peek(), entry);
    struct claim **at = claim_find(entry, file), *claim = *at;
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
    struct fd_entry *entry = entry_with_claims(file);
    if (likely(!entry))
        return status;
    env_t *env = env_peek();
    spin_t *held = fd_lock(env, entry);
    const struct claim *claim = *claim_find(entry, file);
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
    for (int fd = claims_are_used ? fd_next(0) : -1; fd >= 0; fd = fd_next(fd + 1)) {
        for (struct claim **at = &fd_find(fd)->claims, *claim; (claim = *at);) {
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
