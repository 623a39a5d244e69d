/* This table holds what the process knows about each descriptor number, and who waits on it. */
#ifndef FD_FD_H
#define FD_FD_H

#include "core/env.h"
#include "core/host.h"

/* An event wakes one reader and one writer, who each wake the next when they are done. It also
 * wakes every observer, such as a poll, since an observer takes nothing. */
enum fd_queue { FD_READERS, FD_WRITERS, FD_OBSERVERS };

/* A line holds the readers and writers that are parked on one loop, so that an event finds the
 * oldest at once. The entry's lock guards it. An empty line may pass to another loop, and none is
 * ever freed. */
struct fd_line {
    env_t *env;
    struct list waiters[FD_OBSERVERS];
    struct fd_line *next;
};

/* A ghost is a duplicate that keeps a closed file open for the calls that were blocked on it. */
struct fd_ghost {
    struct fd_ghost *next;
    uint32_t closed_generation, generation;
    int fd;
    unsigned users;
    unsigned unclaimed; /* These users have yet to find it. The closed entry's lock guards this. */
};

/* Each kind has its own way to try a call without blocking. */
enum kind : uint8_t {
    KIND_UNKNOWN,
    KIND_TCP,        /* It takes MSG_DONTWAIT, and a short read has drained it. */
    KIND_STREAM,     /* It takes MSG_DONTWAIT. */
    KIND_PACKETS,    /* It takes MSG_DONTWAIT, and no call on it is partial. */
    KIND_PIPE,       /* It takes RWF_NOWAIT or the ring, or is polled first; so is an eventfd. */
    KIND_TERMINAL,   /* It is polled first, or a helper makes the call. */
    KIND_EVENT_FILE, /* It is a regular file that waits, as /proc/kmsg does, and is polled first. */
    KIND_FILE,       /* RWF_NOWAIT reads what is cached of it. */
    KIND_SLOW_FILE,  /* It has O_DIRECT or O_SYNC, or is remote, so a helper makes the call. */
    KIND_PLAIN,      /* Calls on it go straight to the kernel. */
};

/* This says whether the program has set O_NONBLOCK. */
enum mode : uint8_t { MODE_UNKNOWN, MODE_BLOCKING, MODE_NONBLOCKING };

INLINE enum mode mode_of(bool nonblocking)
{
    return nonblocking ? MODE_NONBLOCKING : MODE_BLOCKING;
}

/* These are cached facts about an open file. No lock guards them: each is read and written
 * atomically, and zero is always a safe value. The arrays are indexed by direction. */
struct fd_facts {
    enum kind kind;
    bool is_exclusive; /* No other number or process shares the open file. */
    enum mode mode;    /* This and `knows_timeout` hold only while the file is exclusive. */
    bool knows_timeout[2];
    bool refuses_nowait[2];
    bool is_listening;
    bool is_counter;       /* It was seen to be made as an eventfd or timerfd. */
    bool has_had_writer;   /* A pipe has been opened for writing. */
    bool is_fifo;          /* It is a pipe that refuses RWF_NOWAIT, as a FIFO does. */
    bool is_on_device;     /* It is a block device, or a file on one. */
    bool is_contested;     /* A call that poll had allowed has blocked. */
    bool wakes_one;        /* An epoll has an item with EPOLLEXCLUSIVE. */
    uint8_t first_connect; /* This is one of the values below. */
};

/* O_NONBLOCK may be on a new socket while its first connect is starting. */
enum { CONNECT_NOT_YET = 1, CONNECT_STARTING, CONNECT_STARTED };

/* `lock` guards the lists, `blocked` and `ghosts`. The other fields are accessed atomically. */
struct fd_entry {
    uint32_t generation;   /* It changes whenever the number stops meaning the same open file. */
    uint32_t broken_inode; /* If the connection is broken, these are its inode's low bits. */
    struct fd_facts facts;
    bool is_ghost;
    env_t *last_env; /* The latest wait on the number was made there. */
    struct lock lock;
    struct fd_line line;
    struct list observers;
    struct list close_waiters; /* Only a close wakes these. */
    int64_t timeout[2];        /* These are SO_RCVTIMEO and SO_SNDTIMEO. */
    int *owner;                /* If the descriptor is ours, the runtime keeps its number there. */
    unsigned blocked;          /* This many calls would need a ghost. */
    struct fd_ghost *ghosts;
};

enum { FD_PAGE_ENTRIES = 256, FD_PAGES = 1 << 16 };
extern INTERNAL struct fd_entry *fd_pages[FD_PAGES];

/* Returns whether a blocked call outlives close, as on a thread. If not, it fails with EBADF. */
INLINE bool fd_calls_outlive_close(void)
{
    return env_host;
}

/* Returns NULL if nothing was ever recorded near this number. */
INLINE struct fd_entry *fd_find(int fd)
{
    unsigned number = (unsigned)fd / FD_PAGE_ENTRIES;
    struct fd_entry *page = number < FD_PAGES ? load_acquire(&fd_pages[number]) : NULL;
    return page ? &page[(unsigned)fd % FD_PAGE_ENTRIES] : NULL;
}

/* Returns NULL if memory has run out. */
struct fd_entry *fd_entry_of(int fd);

/* Returns the lowest number from `fd` on that has an entry, or -1. */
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

/* Adds a line for an env that has none, or returns NULL if memory has run out. The caller holds the
 * entry's lock. */
struct fd_line *fd_line_add(struct fd_entry *entry, env_t *env);

INLINE bool fd_is_exclusive(const struct fd_entry *entry)
{
    return load_relaxed(&entry->facts.is_exclusive);
}

/* `entry` may be NULL. */
INLINE enum kind kind_of(const struct fd_entry *entry)
{
    return entry ? load_relaxed(&entry->facts.kind) : KIND_UNKNOWN;
}

/* Records that the open file now has another number or owner. */
void fd_shared(int fd);
/* Records that a new process may inherit every file; if it `will_exec` at once, only those that are
 * not close-on-exec. */
void fd_share_all(bool will_exec);

/* Drops what is cached, for a number that turns out to have changed behind our back. */
void fd_distrust(struct fd_entry *entry);

/* Records that the number means another file from now on, and wakes its waiters. It is called
 * before a close or after a creation, and is safe in a signal handler. */
void fd_retire(int fd, bool still_open);

/* Ends a call's use of a ghost. */
void fd_ghost_release(struct fd_ghost *ghost);

/* The child of a fork that keeps no coroutine calls this to close our descriptors and forget the
 * rest. */
void fd_table_abandon(void);

/* == The runtime's own descriptors have high numbers, and the program cannot close them. == */

/* Takes over `fd`, the result of a system call, and keeps its number in *owner. Returns false on
 * error. */
bool fd_own(int *owner, long fd);
/* Sets *owner to -1, and closes the descriptor if `close_it` is set. */
void fd_disown(int *owner, bool close_it);
/* Moves ours out of the way of a dup2. Returns 0 or -errno. */
long fd_evict(int fd);

INLINE bool fd_is_ours(int fd)
{
    struct fd_entry *entry = fd_find(fd);
    return entry && load_relaxed(&entry->owner);
}

#endif
