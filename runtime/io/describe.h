/* What kind of file a descriptor is, and how the program wants calls on it to block. */
#ifndef IO_DESCRIBE_H
#define IO_DESCRIBE_H

#include "base/sys.h"
#include "co_epoll.h"

#include <sys/stat.h>

/* Each kind has its own way to try a call without blocking. */
enum kind {
    KIND_UNKNOWN,
    KIND_TCP,        /* MSG_DONTWAIT; and a short read means drained */
    KIND_STREAM,     /* MSG_DONTWAIT */
    KIND_PACKETS,    /* MSG_DONTWAIT; never partial */
    KIND_PIPE,       /* RWF_NOWAIT, or where that is refused poll first; eventfd and its kin too */
    KIND_TERMINAL,   /* poll first, or a helper */
    KIND_EVENT_FILE, /* a regular file whose reads wait, such as /proc/kmsg: poll first */
    KIND_FILE,       /* RWF_NOWAIT to read what is cached */
    KIND_SLOW_FILE,  /* a helper: O_DIRECT, O_SYNC or a remote file system */
    KIND_PLAIN,      /* never waits, or is no business of ours */
};

/* Bits of fd_entry.known. The first three hold only while the descriptor is sole. */
enum {
    KNOWN_TIMEOUT = 1, /* and 2, by direction */
    KNOWN_NONBLOCKING = 4,
    KNOWN_REFUSES_NOWAIT = 8, /* and 16, by direction */
    KNOWN_LISTENING = 32,
    KNOWN_WRITTEN = 32,    /* the same bit, for a pipe: it has had a writer */
    KNOWN_MARKED = 64,     /* we have left O_NONBLOCK on it */
    KNOWN_CONTESTED = 128, /* a call that poll had allowed has blocked */
};

enum direction { IN = FD_READERS, OUT = FD_WRITERS };

INLINE bool kind_is_socket(enum kind kind)
{
    return kind >= KIND_TCP && kind <= KIND_PACKETS;
}

enum kind kind_of_socket(int domain, int type, int protocol);
/* KIND_UNKNOWN unless it is a regular file, a block device or a device such as /dev/null. */
enum kind kind_of_file(int fd, const struct stat *status, int open_flags);
/* For a regular file that refuses RWF_NOWAIT. */
enum kind kind_by_file_system(int fd);

/* An integer option at SOL_SOCKET, or 0 if `fd` is no socket. */
int socket_option(int fd, int name);

struct fd_entry *describe_anew(int fd);

/* After describe gave NULL: whether that was for lack of memory and a call on `fd` could wait. Then
 * fail with -ENOMEM, since the call would block the thread. Otherwise just make it. */
bool describe_starved(int fd);

/* The descriptor's entry, with its kind known. NULL if it is not open, or memory has run out. */
INLINE struct fd_entry *describe(int fd)
{
    struct fd_entry *entry = fd_find(fd);
    return likely(entry && load_relaxed(&entry->kind)) ? entry : describe_anew(fd);
}

INLINE bool entry_knows(const struct fd_entry *entry, unsigned bits)
{
    return load_relaxed(&entry->known) & bits;
}

/* The file status flags as the program left them, or -errno. We mark an O_NONBLOCK of our own with
 * O_APPEND, which means nothing to a socket and travels with it to every process. */
#define OUR_NONBLOCK (O_NONBLOCK | O_APPEND)
long flags_as_seen(int fd);
bool flags_are_ours(int fd, long flags);

bool is_nonblocking(int fd, struct fd_entry *entry);

/* True only if a call on it surely cannot block, so that it can just be made. */
INLINE bool is_surely_nonblocking(const struct fd_entry *entry)
{
    return load_relaxed(&entry->nonblocking) && entry_knows(entry, KNOWN_NONBLOCKING) &&
           fd_is_exclusive(entry);
}

/* One call's waits on one descriptor. */
struct blocking {
    struct fd_use use;
    int64_t deadline; /* -1 until the first wait */
};

INLINE struct blocking blocking_begin(int fd, struct fd_entry *entry, enum fd_queue queue)
{
    return (struct blocking){fd_use_begin(fd, entry, queue), -1};
}

#define UNSIGNALLED_WAIT (2 * MILLISECOND)
bool blocking_start(struct blocking *blocking, enum direction direction);
long blocking_failure(const struct blocking *blocking, int error, bool cut_short);

/* After EAGAIN. Returns 0 to try again, or the call's result: -EAGAIN if the descriptor does not
 * block or its timeout has passed. With `unsignalled`, no event will come, so it waits briefly. */
INLINE long blocking_wait(struct blocking *blocking, enum direction direction, const char *what,
                          bool unsignalled)
{
    if (blocking->deadline < 0 && !blocking_start(blocking, direction))
        return -EAGAIN;
    int64_t until = unlikely(unsignalled) ? clock_now() + UNSIGNALLED_WAIT : NEVER;
    int error = fd_wait(&blocking->use, direction == IN ? POLLIN : POLLOUT, what,
                        min_of(until, blocking->deadline));
    return likely(!error) ? 0 : blocking_failure(blocking, error, until < blocking->deadline);
}

/* The result for a wait's error, in a call that has no timeout of its own running. */
INLINE long result_of_wait(int error)
{
    return error == EINTR ? -ERESTART : -error;
}

/* For a call that is never restarted after a handler, such as a sleep or System V IPC. */
INLINE long unrestarted(long result)
{
    return result == -ERESTART ? -EINTR : result;
}

/* poll's answer for one descriptor, now. */
short events_now(int fd, short events);

#endif
