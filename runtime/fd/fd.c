#include "fd/fd.h"

#include "base/pool.h"
#include "base/sys.h"
#include "core/handler.h"
#include "core/wait.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>

struct fd_entry *fd_pages[FD_PAGES];
static unsigned pages_in_use;

struct fd_entry *fd_entry_of(int fd)
{
    struct fd_entry *entry = fd_find(fd);
    unsigned number = (unsigned)fd / FD_PAGE_ENTRIES;
    if (entry || number >= FD_PAGES || handler_depth)
        return entry;
    size_t size = FD_PAGE_ENTRIES * sizeof *entry;
    /* The pool cannot supply this, since LeakSanitizer calls pipe under the lock that annotating a
     * slab takes. */
    struct fd_entry *page = sys_map(size), *none = NULL;
    unsigned in_use = load_relaxed(&pages_in_use);
    while (in_use <= number && !compare_swap(&pages_in_use, &in_use, number + 1))
        continue;
    if (page && !compare_swap(&fd_pages[number], &none, page))
        sys_unmap(page, size);
    return fd_find(fd);
}

int fd_next(unsigned fd)
{
    for (; fd / FD_PAGE_ENTRIES < load_relaxed(&pages_in_use);
         fd = round_up(fd + 1, FD_PAGE_ENTRIES))
        if (fd_find((int)fd))
            return (int)fd;
    return -1;
}

struct fd_line *fd_line_add(struct fd_entry *entry, env_t *env)
{
    struct fd_line *line = &entry->line;
    while (line && !fd_line_is_empty(line)) {
        if (!line->next)
            store_relaxed(&line->next, (struct fd_line *)pool_zalloc(sizeof *line));
        line = line->next;
    }
    if (line)
        line->env = env;
    return line;
}

void fd_shared(int fd)
{
    struct fd_entry *entry = fd_find(fd);
    if (entry)
        store_relaxed(&entry->facts.is_exclusive, false);
}

void fd_share_all(bool will_exec)
{
    for (int fd = fd_next(0); fd >= 0; fd = fd_next(fd + 1)) {
        const struct fd_entry *entry = fd_find(fd);
        if (entry && fd_is_exclusive(entry) &&
            !(will_exec && sys(fcntl, fd, F_GETFD) == FD_CLOEXEC))
            fd_shared(fd);
    }
}

void fd_distrust(struct fd_entry *entry)
{
    for (size_t i = 0; i < sizeof entry->facts; i++)
        store_relaxed((uint8_t *)&entry->facts + i, 0);
}

/* Programs count on getting the lowest free number, so ours keep away from the low ones. */
static long duplicate_high(int fd)
{
    struct rlimit limit = {.rlim_cur = FD_SETSIZE};
    sys(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    rlim_t ceiling = min_of(limit.rlim_cur, FD_SETSIZE);
    long copy = sys(fcntl, fd, F_DUPFD_CLOEXEC, ceiling - ceiling / 10);
    return copy < 0 ? sys(fcntl, fd, F_DUPFD_CLOEXEC, 3) : copy;
}

static struct fd_ghost *ghost_new(int fd)
{
    struct fd_ghost *ghost = pool_zalloc(sizeof *ghost);
    if (!ghost)
        return NULL;
    ghost->fd = (int)duplicate_high(fd);
    ghost->users = 1;
    struct fd_entry *entry = fd_entry_of(ghost->fd);
    if (entry) {
        fd_retire(ghost->fd, false);
        ghost->generation = entry->generation;
        entry->is_ghost = true;
        return ghost;
    }
    sys(close, ghost->fd);
    pool_free(ghost, sizeof *ghost);
    return NULL;
}

void fd_ghost_release(struct fd_ghost *ghost)
{
    if (fetch_add(&ghost->users, -1) > 1)
        return;
    if (load_relaxed(&fd_find(ghost->fd)->generation) == ghost->generation) {
        fd_retire(ghost->fd, false);
        HOST_BRIEFLY(sys(close, ghost->fd));
    }
    pool_free(ghost, sizeof *ghost);
}

void fd_retire(int fd, bool still_open)
{
    struct fd_entry *entry = fd_find(fd);
    if (!entry)
        return;
    env_t *env = env_peek();
    bool was_waited_on = load_relaxed(&entry->last_env);
    fd_distrust(entry);
    store_relaxed(&entry->is_ghost, false);
    if (unlikely(load_relaxed(&entry->broken_inode)) && !handler_in_vfork_child())
        store_relaxed(&entry->broken_inode, 0);
    if (!was_waited_on || handler_depth) {
        fetch_add(&entry->generation, 1);
        /* A first waiter stores `last_env` and then checks `generation`, so one of us sees the
         * other. */
        if (load_ordered(&entry->last_env))
            env_request_all(REQUEST_RECHECK);
        return;
    }
    /* A vfork child shares our memory, but what it closes stays open for us. */
    if (handler_in_vfork_child())
        return;
    struct fd_ghost *ghost = still_open && load_relaxed(&entry->blocked) ? ghost_new(fd) : NULL;
    struct woken woken = {0};
    spin_t *held = fd_lock(env, entry);
    if (ghost && entry->blocked) {
        ghost->users += entry->blocked;
        ghost->unclaimed = entry->blocked;
        ghost->closed_generation = entry->generation;
        ghost->next = entry->ghosts;
        entry->ghosts = ghost;
    }
    store_relaxed(&entry->blocked, 0);
    store_relaxed(&entry->last_env, NULL);
    fetch_add(&entry->generation, 1);
    for (struct fd_line *line = &entry->line; line; line = line->next)
        for (size_t i = 0; i < count_of(line->waiters); i++)
            waitq_claim_all(env, &line->waiters[i], &woken);
    waitq_claim_all(env, &entry->observers, &woken);
    waitq_claim_all(env, &entry->close_waiters, &woken);
    spin_drop(held);
    woken_wake(env, &woken, EBADF);
    if (ghost)
        fd_ghost_release(ghost);
}

void fd_table_abandon(void)
{
    for (int fd = fd_next(0); fd >= 0; fd = fd_next(fd + 1))
        if (fd_find(fd)->owner || fd_find(fd)->is_ghost)
            sys(close, fd);
    while (pages_in_use)
        fd_pages[--pages_in_use] = NULL;
}

static bool owner_record(int *owner, int fd)
{
    struct fd_entry *entry = fd_entry_of(fd);
    if (!entry) {
        sys(close, fd);
        return false;
    }
    store_relaxed(&entry->owner, owner);
    store_relaxed(owner, fd);
    return true;
}

bool fd_own(int *owner, long fd)
{
    if (fd < 0)
        return false;
    long high = duplicate_high((int)fd);
    if (high >= 0)
        sys(close, fd);
    return owner_record(owner, (int)(high >= 0 ? high : fd));
}

void fd_disown(int *owner, bool close_it)
{
    int fd = exchange(owner, -1);
    if (fd < 0)
        return;
    store_relaxed(&fd_find(fd)->owner, NULL);
    if (close_it)
        sys(close, fd);
}

long fd_evict(int fd)
{
    if (!fd_is_ours(fd) || handler_in_vfork_child())
        return 0;
    struct fd_entry *entry = fd_find(fd);
    long moved = duplicate_high(fd);
    if (moved < 0 || !owner_record(entry->owner, (int)moved))
        return -EMFILE;
    store_relaxed(&entry->owner, NULL);
    /* The dup2 will close this number, and epoll forgets nothing while the file is open. */
    return 0;
}
