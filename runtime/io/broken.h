/* A connection is broken when a cancel or a deadline cuts its conversation short. The reply that
 * was awaited may still come, and the next request must not take it for its own. The socket itself
 * is left alone, since other processes may share it and a goodbye may follow. Instead the
 * descriptor's entry is marked, and calls on it answer as they do after a reset. */
#ifndef IO_BROKEN_H
#define IO_BROKEN_H

#include "io/blocking.h"

/* Returns whether a wait's result comes from co_cancel or co_set_deadline. */
INLINE bool is_cut_short(long result)
{
    return unlikely(result == -ECANCELED) ||
           (unlikely(result == -ETIMEDOUT) && wait_past_deadline(routine_peek()));
}

/* Marks `fd` as broken if it is a connection, and returns whether it is one. */
bool connection_break(int fd);

long broken_error_slow(int fd, struct fd_entry *entry, enum direction direction);

/* Returns the result that a read or write must give without a try, or 0. `entry` may be NULL. */
INLINE long broken_error(int fd, struct fd_entry *entry, enum direction direction)
{
    return entry && unlikely(load_relaxed(&entry->broken_inode))
               ? broken_error_slow(fd, entry, direction)
               : 0;
}

/* Breaks the connections that a poll was waiting for, and returns whether there were any. */
bool connections_break(const struct pollfd *fds, size_t count);

/* Takes the result of fds_poll_now, and adds the broken connections to it. */
long broken_add_to_poll(long ready, struct pollfd *fds, size_t count);

/* Returns false if none of `fds` is broken. It makes no system call. */
bool broken_may_be_among(const struct pollfd *fds, size_t count);

#endif
