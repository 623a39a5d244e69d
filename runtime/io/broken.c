#include "io/broken.h"

#include <sys/socket.h>

enum { READABLE = POLLIN | POLLRDNORM, WRITABLE = POLLOUT | POLLWRNORM };

static bool any_connection_broken;

/* Returns 0 unless `fd` is a socket. */
static uint32_t socket_inode(int fd)
{
    struct stat status;
    return !sys(fstat, fd, &status) && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

bool connection_break(int fd)
{
    int type = socket_option(fd, SO_TYPE);
    bool is_connection =
        (type == SOCK_STREAM || type == SOCK_SEQPACKET) && !socket_option(fd, SO_ACCEPTCONN);
    struct fd_entry *entry = is_connection ? describe(fd) : NULL;
    if (entry) {
        store_relaxed(&any_connection_broken, true);
        store_relaxed(&entry->broken_inode, socket_inode(fd));
    }
    return entry;
}

long broken_error_slow(int fd, struct fd_entry *entry, enum direction direction)
{
    /* The number may have been closed and reused where no hook saw it. */
    if (socket_inode(fd) != load_relaxed(&entry->broken_inode)) {
        store_relaxed(&entry->broken_inode, 0);
        return 0;
    }
    /* This answer stands in for a refused wait, so a task that retries is paced in the same way. */
    wait_permit(env_peek(), "broken connection");
    /* A read never gives 0, which many protocols take for the end of a whole reply. */
    return direction == IN ? -ECONNRESET : routine_peek()->shielded ? 0 : -EPIPE;
}

static bool is_unnamed(long call, int fd)
{
    struct sockaddr address = {0};
    socklen_t length = sizeof address;
    return !sys_gate(fd, (long)&address, (long)&length, 0, 0, 0, call) &&
           address.sa_family == AF_UNIX && length <= sizeof address.sa_family;
}

bool connections_break(const struct pollfd *fds, size_t count)
{
    bool any = false;
    int pairs = 0, first_pair = -1;
    for (const struct pollfd *fd = fds; fd < fds + count; fd++) {
        if (!(fd->events & (READABLE | WRITABLE)))
            continue;
        if (count == 1 || !is_unnamed(SYS_getsockname, fd->fd) ||
            !is_unnamed(SYS_getpeername, fd->fd))
            any |= connection_break(fd->fd);
        else if (!pairs++)
            first_pair = fd->fd;
    }
    /* Libraries poll a socketpair after their connections, so that they can be woken. One is enough
     * for that, so an earlier one awaits a reply, such as that of libcurl's resolver thread. */
    return any || (pairs > 1 && connection_break(first_pair));
}

bool broken_may_be_among(const struct pollfd *fds, size_t count)
{
    for (size_t i = 0; load_relaxed(&any_connection_broken) && fds && i < count; i++) {
        const struct fd_entry *entry = fd_find(fds[i].fd);
        if (entry && load_relaxed(&entry->broken_inode))
            return true;
    }
    return false;
}

long broken_add_to_poll(long ready, struct pollfd *fds, size_t count)
{
    if (ready < 0 || !load_relaxed(&any_connection_broken))
        return ready;
    for (struct pollfd *fd = fds; fd < fds + count; fd++) {
        bool only_writes = fd->events & WRITABLE && !(fd->events & READABLE);
        if (!broken_error(fd->fd, fd_find(fd->fd), only_writes ? OUT : IN))
            continue;
        ready += !fd->revents;
        fd->revents = (short)((fd->events & (READABLE | WRITABLE | POLLRDHUP)) | POLLERR | POLLHUP);
    }
    return ready;
}
