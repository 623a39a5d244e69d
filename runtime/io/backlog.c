#include "io/backlog.h"

#include <stddef.h>
#include <string.h>
#include <sys/un.h>

#define LEADER_FIRST_WAIT (50 * MICROSECOND)
/* What holds the leader up may be its own socket, so a follower also tries, ever more seldom. */
#define FOLLOWER_FIRST_WAIT (100 * MILLISECOND)

/* Each holds the waiters for the addresses that hash to it. A waiter's data is its address's hash.
 */
static struct backlog {
    struct lock lock; /* It guards both lists. */
    struct list leaders, followers;
} backlogs[256];

static uintptr_t sockaddr_hash(const struct sockaddr *address, size_t length)
{
    const char *bytes = (const char *)address;
    size_t path = offsetof(struct sockaddr_un, sun_path);
    /* What follows the end of a path is not part of the address. */
    if (address->sa_family == AF_UNIX && length > path && bytes[path])
        length = path + strnlen(bytes + path, length - path);
    uintptr_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3U;
    return hash;
}

static struct backlog *backlog_of(const void *hash)
{
    return &backlogs[(uintptr_t)hash % count_of(backlogs)];
}

/* The caller holds the backlog's lock. */
static bool has_leader(const void *hash)
{
    list_for_each(link, &backlog_of(hash)->leaders)
        if (waiter_of(link)->data == hash)
            return true;
    return false;
}

static void follower_wake(routine_t *leaving, void *hash)
{
    (void)leaving;
    env_t *env = env_peek();
    struct backlog *backlog = backlog_of(hash);
    struct woken woken = {0};
    spin_t *held = lock_take(&backlog->lock, holder_of(env));
    list_for_each(link, &backlog->followers) {
        if (waiter_of(link)->data == hash && waiter_claim(env, waiter_of(link))) {
            woken_add(&woken, waiter_of(link));
            break;
        }
    }
    spin_drop(held);
    woken_wake(env, &woken, 0);
}

/* These say how long the next wait lasts in each role. */
struct patience {
    int64_t as_leader, as_follower;
};

/* Returns 0 to try again, or the call's result. */
static long backlog_wait(struct blocking *blocking, void *hash, const char *what,
                         struct patience *patience)
{
    if (host_move_to_loop())
        return 0;
    env_t *env = env_peek();
    struct backlog *backlog = backlog_of(hash);
    struct waiter *waiters = wait_scratch(env->current, 2 * sizeof *waiters);
    if (!waiters)
        return -ENOMEM;
    spin_t *held = lock_take(&backlog->lock, holder_of(env));
    bool leads = !has_leader(hash);
    int64_t until = deadline_after(leads ? patience->as_leader : patience->as_follower);
    int error = wait_begin(env, what, min_of(until, blocking->deadline));
    if (!error) {
        wait_on_many(env->current, waiters, 2);
        wait_enlist(leads ? &backlog->leaders : &backlog->followers, held, &waiters[0], hash);
    }
    spin_drop(held);
    if (leads)
        patience->as_leader = min_of(2 * patience->as_leader, UNSIGNALLED_WAIT);
    else if (patience->as_follower < NEVER / 4)
        patience->as_follower *= 4;
    if (!error)
        error = fd_park_until_closed(&blocking->use, &waiters[1]);
    else if (!fd_be_fair(env, blocking->use.fd))
        error = EBADF;
    return error ? blocking_failure(blocking, error, until < blocking->deadline) : 0;
}

long backlog_retry(struct blocking *blocking, const struct sockaddr *address, socklen_t length,
                   const char *what, long (*try)(int fd, void *arg), void *arg)
{
    if (blocking->deadline < 0 && !blocking_start(blocking, OUT))
        return -EAGAIN;
    routine_t *co = routine_peek();
    void *hash = (void *)sockaddr_hash(address, length);
    if (!cleanup_push(co, follower_wake, hash))
        return -ENOMEM;
    struct patience patience = {LEADER_FIRST_WAIT, FOLLOWER_FIRST_WAIT};
    long result;
    while (!(result = backlog_wait(blocking, hash, what, &patience)) &&
           (result = try(blocking->use.fd, arg)) == -EAGAIN)
        continue;
    cleanup_run(co);
    return result;
}

void backlog_table_abandon(void)
{
    memset(backlogs, 0, sizeof backlogs);
}
