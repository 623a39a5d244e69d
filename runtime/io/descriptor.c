/* These calls make, copy, change or close a descriptor, and so must keep the table true. */
#include "core/handler.h"
#include "fd/registry.h"
#include "io/helper.h"
#include "io/io.h"
#include "io/request.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

static bool linger_in_use;

long io_note_new(long fd)
{
    if (fd >= 0)
        fd_retire((int)fd, false);
    return fd;
}

/* Records a new open file that nothing else refers to. `kind` may be unknown. */
static long note_exclusive(long fd, enum kind kind, enum mode mode, int first_connect)
{
    struct fd_entry *entry = io_note_new(fd) >= 0 ? fd_entry_of((int)fd) : NULL;
    if (entry) {
        store_relaxed(&entry->facts.kind, kind);
        store_relaxed(&entry->facts.mode, mode);
        store_relaxed(&entry->facts.first_connect, first_connect);
        store_relaxed(&entry->facts.is_exclusive, true);
    }
    return fd;
}

long io_note_socket(long fd, int domain, int type, int protocol)
{
    return note_exclusive(fd, kind_of_socket(domain, type, protocol), mode_of(type & SOCK_NONBLOCK),
                          CONNECT_NOT_YET);
}

long io_note_accepted(long fd, int listener, int flags)
{
    enum kind kind = kind_of(fd_find(listener));
    return note_exclusive(fd, kind_is_socket(kind) ? kind : KIND_UNKNOWN,
                          mode_of(flags & SOCK_NONBLOCK), 0);
}

static long note_pair(long result, const int fds[2], enum kind kind, enum mode mode)
{
    for (int i = 0; i < 2 && result == 0; i++)
        note_exclusive(fds[i], kind, mode, 0);
    return result;
}

long io_note_pipe(long result, const int fds[2], int flags)
{
    return note_pair(result, fds, KIND_PIPE, mode_of(flags & O_NONBLOCK));
}

long io_note_socket_pair(long result, const int fds[2], int domain, int type)
{
    return note_pair(result, fds, kind_of_socket(domain, type, 0), mode_of(type & SOCK_NONBLOCK));
}

long io_note_fifo(long fd)
{
    return note_exclusive(fd, KIND_UNKNOWN, MODE_UNKNOWN, 0);
}

long io_note_counter(long fd, int flags)
{
    struct fd_entry *entry =
        fd_find((int)note_exclusive(fd, KIND_PIPE, mode_of(flags & O_NONBLOCK), 0));
    if (entry)
        store_relaxed(&entry->facts.is_counter, true);
    return fd;
}

long io_note_duplicate(long copy, int original)
{
    if (copy >= 0)
        fd_shared(original);
    return io_note_new(copy);
}

long io_note_option(long result, int fd, int level, int name)
{
    if (result < 0)
        return result;
    struct fd_entry *entry = fd_find(fd);
    for (int i = IN; entry && level == SOL_SOCKET && i <= OUT; i++)
        store_relaxed(&entry->facts.knows_timeout[i], false);
    if (level == SOL_SOCKET && name == SO_RCVLOWAT)
        store_relaxed(&low_water_in_use, true);
    if (level == SOL_SOCKET && name == SO_LINGER)
        store_relaxed(&linger_in_use, true);
    /* With kernel TLS, a read also ends at the end of a record. */
    if (level == IPPROTO_TCP && name == TCP_ULP)
        fd_shared(fd);
    return result;
}

long io_note_epoll_item(long result, int fd, int operation, const struct epoll_event *event)
{
    bool wakes_one = !result && operation == EPOLL_CTL_ADD && event->events & EPOLLEXCLUSIVE;
    struct fd_entry *entry = wakes_one ? fd_entry_of(fd) : NULL;
    if (entry)
        store_relaxed(&entry->facts.wakes_one, true);
    return result;
}

long io_note_message(long result, const struct msghdr *message, bool sent)
{
    if (result < 0)
        return result;
    struct msghdr *header = (struct msghdr *)message;
    for (struct cmsghdr *at = CMSG_FIRSTHDR(header); at; at = CMSG_NXTHDR(header, at)) {
        if (at->cmsg_level != SOL_SOCKET || at->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; CMSG_LEN(i + sizeof(int)) <= at->cmsg_len; i += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(at) + i, sizeof fd);
            if (sent)
                fd_shared(fd);
            else
                io_note_new(fd);
        }
    }
    return result;
}

long io_note_messages(long count, const struct mmsghdr *messages, bool sent)
{
    for (long i = 0; i < count; i++)
        io_note_message(0, &messages[i].msg_hdr, sent);
    return count;
}

bool io_note_closing(int fd)
{
    struct fd_entry *entry = fd_find(fd);
    if (!entry)
        return true;
    if (load_relaxed(&entry->owner))
        return false;
    if (load_relaxed(&entry->last_env) && !handler_depth && env_peek())
        registry_drop(env_peek(), fd);
    fd_retire(fd, true);
    return true;
}

long io_close(int fd)
{
    if (!io_note_closing(fd))
        return -EBADF;
    struct linger linger = {0};
    if (unlikely(load_relaxed(&linger_in_use)) && !calls_may_block() && io_parks())
        sys(getsockopt, fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger});
    long copy = linger.l_onoff && linger.l_linger ? sys(fcntl, fd, F_DUPFD_CLOEXEC, 0) : -1;
    long result = HOST_BRIEFLY(sys(close, fd));
    if (copy < 0)
        return result;
    /* The number is free at once, and the last close waits for the data to be taken. */
    bool shielded = co_shield(true);
    if (helper_call(LANE_ENDLESS, "close", &SYS_CALL(close, copy), 0) == -ENOMEM)
        sys(close, copy);
    co_shield(shielded);
    return result;
}

long io_close_range(unsigned first, unsigned last, unsigned flags)
{
    if (first > last || flags & ~CLOSE_RANGE_UNSHARE)
        return sys(close_range, first, last, flags);
    for (int fd = fd_next(first); fd >= 0 && (unsigned)fd <= last; fd = fd_next(fd + 1)) {
        if (io_note_closing(fd))
            continue;
        long error =
            (unsigned)fd > first ? HOST_BRIEFLY(sys(close_range, first, fd - 1, flags)) : 0;
        if (error)
            return error;
        first = fd + 1;
    }
    return first <= last ? HOST_BRIEFLY(sys(close_range, first, last, flags)) : 0;
}

long io_dup_onto(const struct sys_call *call)
{
    int original = (int)call->arg[0], target = (int)call->arg[1];
    if (fd_is_ours(original))
        return -EBADF;
    bool bad_flags = call->number == SYS_dup3 && (int)call->arg[2] & ~O_CLOEXEC;
    if (original == target || bad_flags || sys(fcntl, original, F_GETFD) < 0)
        return sys_make(call);
    long error = fd_evict(target);
    if (error)
        return error;
    io_note_closing(target);
    return io_note_duplicate(HOST_BRIEFLY(sys_make(call)), original);
}

static long lock_record(int fd, int command, long argument)
{
    long result =
        HOST_BRIEFLY(sys(fcntl, fd, command == F_SETLKW ? F_SETLK : F_OFD_SETLK, argument));
    if (result != -EAGAIN && result != -EACCES)
        return result;
    return helper_call(LANE_ENDLESS, "file lock", &SYS_CALL(fcntl, fd, command, argument), 0);
}

/* Follows a change of O_NONBLOCK by the program, which a connect that was starting may have undone.
 */
static void note_mode(int fd, struct fd_entry *entry, bool nonblocking)
{
    store_ordered(&entry->facts.mode, mode_of(nonblocking));
    if (load_ordered(&entry->facts.first_connect) >= CONNECT_STARTING)
        sys(ioctl, fd, FIONBIO, &(int){nonblocking});
}

long io_fcntl(int fd, int command, long argument)
{
    if (fd_is_ours(fd))
        return -EBADF;
    if (command == F_GETFL)
        return flags_as_seen(fd);
    if ((command == F_SETLKW || command == F_OFD_SETLKW) && io_parks())
        return lock_record(fd, command, argument);
    struct fd_entry *entry = fd_find(fd);
    long result = host_make(&SYS_CALL(fcntl, fd, command, argument));
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return io_note_duplicate(result, fd);
    if (command == F_SETFL && entry && !result) {
        note_mode(fd, entry, argument & O_NONBLOCK);
        if (kind_of(entry) >= KIND_FILE)
            store_relaxed(&entry->facts.kind, KIND_UNKNOWN); /* O_DIRECT may have changed. */
    }
    return result;
}

/* These requests wait for a terminal's output to drain, or for a modem line. */
bool io_ioctl_waits(unsigned request)
{
    return request == TCSBRK || request == TCSBRKP || request == TIOCMIWAIT;
}

long io_ioctl(int fd, unsigned long request, void *argument)
{
    if (io_ioctl_waits(request) && io_parks())
        return helper_call(LANE_ENDLESS, "terminal", &SYS_CALL(ioctl, fd, request, argument), 0);
    if ((unsigned)request != FIONBIO)
        return host_make(&SYS_CALL(ioctl, fd, request, argument));
    struct fd_entry *entry = fd_find(fd);
    long result = sys(ioctl, fd, request, argument);
    if (entry && !result)
        note_mode(fd, entry, *(int *)argument);
    return result;
}
