#include "fd/describe.h"

#include "base/clock.h"
#include "base/linux.h"
#include "base/sys.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <termios.h>

enum { MEMORY_DEVICES = 1 /* /dev/null, /dev/zero, /dev/urandom */, KERNEL_LOG = 11 };

enum kind kind_of_socket(int domain, int type, int protocol)
{
    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM)
        return KIND_PACKETS;
    bool internet = domain == AF_INET || domain == AF_INET6;
    return internet && (!protocol || protocol == IPPROTO_TCP) ? KIND_TCP : KIND_STREAM;
}

enum kind kind_of_file(int fd, const struct stat *status, int open_flags)
{
    /* The kernel's own files have no size. One that can wait has a poll of its own, whereas any
     * other is always both readable and writable. */
    if (S_ISREG(status->st_mode) && !status->st_size && !major(status->st_dev) &&
        !(HOST_BRIEFLY(events_now(fd, POLLOUT)) & (POLLOUT | POLLNVAL)))
        return KIND_EVENT_FILE;
    if (S_ISREG(status->st_mode) || S_ISBLK(status->st_mode))
        return open_flags & (O_DIRECT | O_DSYNC) ? KIND_SLOW_FILE : KIND_FILE;
    if (S_ISCHR(status->st_mode) && major(status->st_rdev) == MEMORY_DEVICES &&
        minor(status->st_rdev) != KERNEL_LOG)
        return KIND_PLAIN;
    return KIND_UNKNOWN;
}

enum kind kind_by_file_system(int fd)
{
    struct statfs system;
    if (HOST_BRIEFLY(sys(fstatfs, fd, &system)))
        return KIND_PLAIN;
    switch ((uint32_t)system.f_type) {
    case NFS_SUPER_MAGIC:
    case FUSE_SUPER_MAGIC:
    case CIFS_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
    case CEPH_SUPER_MAGIC:
    case V9FS_MAGIC:
        return KIND_SLOW_FILE;
    case ANON_INODE_FS_MAGIC:
        return KIND_PIPE;
    default:
        return KIND_PLAIN;
    }
}

int socket_option(int fd, int name)
{
    int value = 0;
    sys(getsockopt, fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

NOINLINE struct fd_entry *describe_anew(int fd)
{
    struct stat status;
    /* closedir is not hooked, so a directory is not remembered. */
    if (HOST_BRIEFLY(sys(fstat, fd, &status)) || S_ISDIR(status.st_mode))
        return NULL;
    struct fd_entry *entry = fd_entry_of(fd);
    if (!entry)
        return NULL;
    enum kind kind;
    if (S_ISSOCK(status.st_mode))
        kind = kind_of_socket(socket_option(fd, SO_DOMAIN), socket_option(fd, SO_TYPE),
                              socket_option(fd, SO_PROTOCOL));
    else if (!(kind = kind_of_file(fd, &status, (int)sys(fcntl, fd, F_GETFL))))
        kind = S_ISCHR(status.st_mode) && !sys(ioctl, fd, TCGETS, &(struct termios){0})
                   ? KIND_TERMINAL
                   : KIND_PIPE;
    store_relaxed(&entry->facts.kind, kind);
    return entry;
}

COLD bool describe_starved(int fd)
{
    struct stat status;
    return !HOST_BRIEFLY(sys(fstat, fd, &status)) && !S_ISDIR(status.st_mode) &&
           kind_of_file(fd, &status, 0) < KIND_FILE;
}

long flags_as_seen(int fd)
{
    const struct fd_entry *entry = fd_find(fd);
    int before = entry ? load_ordered(&entry->facts.first_connect) : 0;
    long flags = sys(fcntl, fd, F_GETFL);
    bool during_connect = before && before != CONNECT_STARTED &&
                          load_ordered(&entry->facts.first_connect) != CONNECT_NOT_YET;
    if (during_connect && flags > 0 && load_relaxed(&entry->facts.mode) == MODE_BLOCKING)
        return flags & ~O_NONBLOCK;
    return flags;
}

inline bool is_nonblocking(int fd, struct fd_entry *entry)
{
    enum mode mode = load_relaxed(&entry->facts.mode);
    if (unlikely(!mode || !fd_is_exclusive(entry))) {
        long flags = flags_as_seen(fd);
        mode = mode_of(flags > 0 && flags & O_NONBLOCK);
        store_relaxed(&entry->facts.mode, mode);
    }
    return mode == MODE_NONBLOCKING;
}

inline int64_t socket_timeout(int fd, struct fd_entry *entry, enum direction direction)
{
    if (unlikely(!load_relaxed(&entry->facts.knows_timeout[direction]) ||
                 !fd_is_exclusive(entry))) {
        struct timeval time = {0};
        sys(getsockopt, fd, SOL_SOCKET, direction == IN ? SO_RCVTIMEO : SO_SNDTIMEO, &time,
            &(socklen_t){sizeof time});
        int64_t timeout = timespec_to_ns(&(struct timespec){time.tv_sec, time.tv_usec * 1000});
        store_relaxed(&entry->timeout[direction], timeout ? timeout : -1);
        store_release(&entry->facts.knows_timeout[direction], true);
    }
    return load_relaxed(&entry->timeout[direction]);
}

long fds_poll_now(struct pollfd *fds, size_t count)
{
    long ready;
    do
#ifdef SYS_poll
        ready = sys(poll, fds, count, 0);
#else
        ready = sys(ppoll, fds, count, &(struct timespec){0}, NULL, 0);
#endif
    while (ready == -EINTR);
    return ready;
}

short events_now(int fd, short events)
{
    struct pollfd one = {.fd = fd, .events = events};
    fds_poll_now(&one, 1);
    return one.revents;
}
