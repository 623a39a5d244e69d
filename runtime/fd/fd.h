/* What the process knows about each descriptor number, and who waits on it. */
#ifndef FD_FD_H
#define FD_FD_H

#include "core/env.h"
#include "core/host.h"

/* An event wakes one reader and one writer, who each wake the next when they are done; and every
 * watcher, who takes nothing. */
enum fd_queue { FD_READERS, FD_WRITERS, FD_WATCHERS };

/* The readers and writers that are parked on one loop, so that an event finds the oldest at once.
 * The entry's lock guards it. An empty line may pass to another loop, and none is ever freed. */
struct fd_line {
    env_t *env;
    struct list waiters[FD_WATCHERS];
    struct fd_line *next;
};

/* A duplicate that keeps a closed file open for the calls that were blocked on it. */
struct fd_ghost {
    struct fd_ghost *next;
    uint32_t closed_generation, generation;
    int fd;
    unsigned users;
    unsigned unclaimed; /* users that have yet to find it; under the closed entry's lock */
};

struct fd_entry {
    /* Changes whenever the number stops meaning the same open file. */
    uint32_t generation;
    /* io/describe.h's cache, which is emptied along with that. */
    uint8_t kind, known;
    bool nonblocking;
    bool is_ghost;
    /* Equals fd_epoch while no other number or process can share the open file. */
    uint32_t exclusive_epoch;
    /* Not 0 if io/broken.h has marked the connection: the low bits of the socket's inode. */
    uint32_t broken_inode;
    env_t *watcher; /* of the last wait */
    struct lock lock;
    struct fd_line line;
    struct list watchers;
    struct list close_watchers; /* no event wakes them */
    int64_t timeout[2];         /* SO_RCVTIMEO, SO_SNDTIMEO */
    int *owner;                 /* where the runtime keeps this number, if it is one of ours */
    unsigned blocked;           /* calls that would need a ghost */
    struct fd_ghost *ghosts;
    struct claim *claims; /* hook/claim.c's */
};

enum { FD_PAGE_ENTRIES = 256, FD_PAGES = 1 << 16 };
extern INTERNAL struct fd_entry *fd_pages[FD_PAGES];
extern INTERNAL uint32_t fd_epoch;

/* Whether a blocked call outlives close, as on a thread, or fails with EBADF. */
INLINE bool fd_calls_outlive_close(void)
{
    return env_host;
}

/* NULL if nothing was ever recorded near this number. */
INLINE struct fd_entry *fd_find(int fd)
{
    unsigned number = (unsigned)fd / FD_PAGE_ENTRIES;
    struct fd_entry *page = number < FD_PAGES ? load_acquire(&fd_pages[number]) : NULL;
    return page ? &page[(unsigned)fd % FD_PAGE_ENTRIES] : NULL;
}

/* NULL if memory has run out. */
struct fd_entry *fd_entry_of(int fd);

/* The lowest number from `fd` on that has an entry, or -1. */
int fd_next(unsigned fd);

INLINE spin_t *fd_lock(const env_t *env, struct fd_entry *entry)
{
    return lock_take(&entry->lock, holder_of(env));
}

/* The caller holds the entry's lock. NULL means that no reader or writer is parked on `env`. */
INLINE struct fd_line *fd_line_find(struct fd_entry *entry, const env_t *env)
{
    struct fd_line *line = &entry->line;
    while (line && unlikely(line->env != env))
        line = line->next;
    return line;
}

INLINE bool fd_line_is_empty(const struct fd_line *line)
{
    return !line->waiters[FD_READERS].first && !line->waiters[FD_WRITERS].first;
}

/* For an env that has no line; the caller holds the entry's lock. NULL if memory has run out. */
struct fd_line *fd_line_add(struct fd_entry *entry, env_t *env);

INLINE bool fd_is_exclusive(const struct fd_entry *entry)
{
    return load_relaxed(&entry->exclusive_epoch) == load_relaxed(&fd_epoch);
}

/* The open file now has another number or owner; or with -1, every open file may have. */
void fd_shared(int fd);

/* Drops what is cached, for a number that turns out to have changed behind our back. */
void fd_distrust(struct fd_entry *entry);

/* Call before the number is closed, or after it is handed out: it means another file from now on.
 * Wakes its waiters. Safe in a signal handler. */
void fd_retire(int fd, bool still_open);

/* Ends a call's use of a ghost. */
void fd_ghost_release(struct fd_ghost *ghost);

/* In the child of a fork that keeps no coroutine: closes our descriptors, and forgets the rest. */
void fd_table_abandon(void);

/* == The runtime's own descriptors: at high numbers, and hidden from the program's close. == */

/* Takes over `fd`, the result of a system call, and keeps its number in *owner. False on error. */
bool fd_own(int *owner, long fd);
/* Sets *owner to -1. Closes it too, unless someone else already has. */
void fd_disown(int *owner, bool close_it);
/* Moves ours out of the way of a dup2. Returns 0 or -errno. */
long fd_evict(int fd);

INLINE bool fd_is_ours(int fd)
{
    struct fd_entry *entry = fd_find(fd);
    return entry && load_relaxed(&entry->owner);
}

#endif
