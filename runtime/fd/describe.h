/* These functions find out what kind of file a descriptor is, and how the program wants calls on it
 * to block. They cache the answers in its entry. */
#ifndef FD_DESCRIBE_H
#define FD_DESCRIBE_H

#include "base/sys.h"
#include "fd/fd.h"

#include <poll.h>
#include <sys/stat.h>

enum direction : uint8_t { IN = FD_READERS, OUT = FD_WRITERS };

INLINE bool kind_is_socket(enum kind kind)
{
    return kind >= KIND_TCP && kind <= KIND_PACKETS;
}

enum kind kind_of_socket(int domain, int type, int protocol);
/* Returns KIND_UNKNOWN unless it is a regular file, a block device or a device such as /dev/null.
 */
enum kind kind_of_file(int fd, const struct stat *status, int open_flags);
/* Returns the kind of a regular file that refuses RWF_NOWAIT. */
enum kind kind_by_file_system(int fd);

/* Returns an integer option at SOL_SOCKET, or 0 if `fd` is no socket. */
int socket_option(int fd, int name);

struct fd_entry *describe_anew(int fd);

/* Returns whether describe gave NULL for lack of memory while a call on `fd` could wait. The caller
 * then fails with -ENOMEM, since the call would block the thread. */
bool describe_starved(int fd);

/* Returns the descriptor's entry with its kind known, or NULL if it is not open or memory has run
 * out. */
INLINE struct fd_entry *describe(int fd)
{
    struct fd_entry *entry = fd_find(fd);
    return likely(kind_of(entry)) ? entry : describe_anew(fd);
}

/* Returns the file status flags as the program left them, or -errno. */
long flags_as_seen(int fd);

bool is_nonblocking(int fd, struct fd_entry *entry);
/* Returns SO_RCVTIMEO or SO_SNDTIMEO in nanoseconds, or -1 if there is none. */
int64_t socket_timeout(int fd, struct fd_entry *entry, enum direction direction);

/* Returns true only if a call on the descriptor surely cannot block. */
INLINE bool is_surely_nonblocking(const struct fd_entry *entry)
{
    return load_relaxed(&entry->facts.mode) == MODE_NONBLOCKING && fd_is_exclusive(entry);
}

/* These are poll(2) with no wait. The second returns the revents of one descriptor. */
long fds_poll_now(struct pollfd *fds, size_t count);
short events_now(int fd, short events);

#endif
