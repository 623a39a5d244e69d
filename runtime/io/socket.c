/* This file reads and writes sockets. MSG_DONTWAIT makes each try return at once, so what is left
 * is to go on exactly as long as the blocking call would. */
#include "fd/registry.h"
#include "io/backlog.h"
#include "io/broken.h"
#include "io/io.h"
#include "io/request.h"
#include "io/trial.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

/* Once a datagram socket is shut down, a blocking read gives 0 at once, but a try gives EAGAIN. So
 * this makes the blocking call, if poll suggests that. gVisor only says that it is readable. */
static NOINLINE long read_if_ended(const struct sys_call *call)
{
    short events = events_now((int)call->arg[0], POLLIN | POLLRDHUP);
    long result = events & POLLRDHUP ? HOST_BRIEFLY(sys_make(call))
                  : events & POLLIN  ? call_on_trial(call, NO_HELPER)
                                     : -EAGAIN;
    return result == -ERESTART ? -EAGAIN : result;
}

/* `flags` are the call's, and lack MSG_DONTWAIT only after try_may_hide_end. */
INLINE long make(const struct sys_call *call, int flags)
{
    return flags & MSG_DONTWAIT ? HOST_BRIEFLY(sys_make(call)) : read_if_ended(call);
}

static NOINLINE long attempt_vector(int fd, struct request *request, int flags)
{
    int count;
    struct msghdr ours = {.msg_iov = (struct iovec *)request_parts(request, &count)};
    struct msghdr *theirs = request->by_message ? request->message : NULL;
    ours.msg_iovlen = count;
    if (request->direction == OUT)
        return HOST_BRIEFLY(sys(sendmsg, fd, theirs && !request->done ? theirs : &ours, flags));
    if (theirs && !request->done) {
        if (flags & MSG_WAITALL || load_relaxed(&low_water_in_use))
            request->control_size = theirs->msg_controllen;
        return make(&SYS_CALL(recvmsg, fd, theirs, flags), flags);
    }
    if (theirs) {
        ours.msg_control = theirs->msg_control;
        ours.msg_controllen = request->control_size;
    }
    long result = make(&SYS_CALL(recvmsg, fd, &ours, flags), flags);
    if (theirs && result > 0) {
        theirs->msg_controllen = ours.msg_controllen;
        theirs->msg_flags |= ours.msg_flags;
    }
    return result;
}

INLINE long socket_call_with(int fd, struct request *request, int flags)
{
    /* A call that has sent something returns its count, and raises no signal. */
    flags |= request->done && request->direction == OUT ? MSG_NOSIGNAL : 0;
    if (request->by_message || (request->vector && !request->buffer.iov_len))
        return attempt_vector(fd, request, flags);
    bool addressed = request->for_socket && !request->done;
    struct sys_call call = {request->direction == IN ? SYS_recvfrom : SYS_sendto,
                            {fd, (long)request->buffer.iov_base, (long)request->buffer.iov_len,
                             flags, addressed ? (long)request->address : 0,
                             addressed ? request->address_length : 0}};
    return make(&call, flags);
}

/* A shutdown shows as a wake that brings no datagram, or as an event that the loop heard before. */
static NOINLINE bool datagrams_may_have_ended(const struct fd_use *use)
{
    return use->woken_in || use->queue == FD_OBSERVERS ||
           (load_relaxed(&use->entry->facts.mode) != MODE_NONBLOCKING &&
            !registry_is_quiet(env_peek(), use->fd, use->entry));
}

INLINE bool try_may_hide_end(const struct fd_use *use, long result)
{
    return result == -EAGAIN && unlikely(load_relaxed(&use->entry->facts.kind) == KIND_PACKETS) &&
           datagrams_may_have_ended(use);
}

INLINE long attempt(const struct fd_use *use, struct request *request, int flags)
{
    long result = socket_call_with(use->fd, request, flags | MSG_DONTWAIT);
    return request->direction == IN && try_may_hide_end(use, result)
               ? socket_call_with(use->fd, request, flags)
               : result;
}

/* The kernel must have accepted the message before this reads it. */
INLINE bool advance(struct request *request, size_t size)
{
    if (request->by_message && !request->done) {
        request->vector = request->message->msg_iov;
        request->count = (int)request->message->msg_iovlen;
    }
    if (likely(!request->vector && size == request->buffer.iov_len)) {
        request->done += size;
        return false;
    }
    return request_advance(request, size);
}

static bool brought_descriptors(const struct request *request)
{
    struct msghdr *message = request->by_message ? request->message : NULL;
    for (struct cmsghdr *at = message ? CMSG_FIRSTHDR(message) : NULL; at;
         at = CMSG_NXTHDR(message, at))
        if (at->cmsg_level == SOL_SOCKET && at->cmsg_type == SCM_RIGHTS)
            return true;
    return message && message->msg_flags & MSG_CTRUNC;
}

/* Returns whether a blocking read that has `size` bytes and room for more would go on waiting. */
static NOINLINE bool wants_more(int fd, const struct request *request, int flags, size_t size)
{
    int low_water = 1;
    if (!(flags & MSG_WAITALL))
        sys(getsockopt, fd, SOL_SOCKET, SO_RCVLOWAT, &low_water, &(socklen_t){sizeof low_water});
    return (flags & MSG_WAITALL || size < (size_t)low_water) && !brought_descriptors(request);
}

/* A TCP call that has moved some bytes stops at urgent data, and leaves an error for the next call,
 * which another try would take away. */
static NOINLINE bool must_stop_short(int fd, enum direction direction)
{
    int value = 0;
    short events = events_now(fd, POLLPRI);
    if (direction == IN && events & POLLPRI && !sys(ioctl, fd, SIOCATMARK, &value) && value)
        return true;
    return events & POLLERR && events & POLLHUP &&
           (direction == OUT || sys(ioctl, fd, FIONREAD, &value) || !value);
}

/* A peek takes nothing, so each try starts over, and it waits for news as an observer. */
static NOINLINE long peek(struct blocking *blocking, struct request *request, int flags)
{
    blocking->use.queue = FD_OBSERVERS;
    bool tcp = kind_of(blocking->use.entry) == KIND_TCP;
    for (;;) {
        int fd = blocking->use.fd;
        bool ended = tcp && (flags & MSG_WAITALL || load_relaxed(&low_water_in_use)) &&
                     events_now(fd, POLLRDHUP);
        long size = attempt(&blocking->use, request, flags);
        struct request rest = *request;
        if (size != -EAGAIN && (size <= 0 || !tcp || ended || !advance(&rest, size) ||
                                !wants_more(fd, request, flags, size)))
            return size;
        long error = blocking_wait(blocking, IN, "recv", false);
        if (is_cut_short(error))
            connection_break(blocking->use.fd);
        if (error)
            return size > 0 ? size : error;
    }
}

static long send_again(int fd, void *arg)
{
    struct request *request = arg;
    return socket_call_with(fd, request, request->flags | MSG_DONTWAIT);
}

/* Finishes a send whose try gave EAGAIN, if it names a receiver whose queue can be full. Otherwise
 * returns false. The internet's sockets drop what the receiver has no room for. */
static NOINLINE bool send_to_backlog(struct blocking *blocking, struct request *request,
                                     long *result)
{
    const struct sockaddr *to = request->by_message ? request->message->msg_name : request->address;
    socklen_t length =
        request->by_message ? request->message->msg_namelen : request->address_length;
    if (!to || length < sizeof to->sa_family || to->sa_family == AF_INET ||
        to->sa_family == AF_INET6)
        return false;
    *result = backlog_retry(blocking, to, length, "write", send_again, request);
    return true;
}

INLINE long attempt_unless_stopped(const struct fd_use *use, struct request *request, int flags)
{
    bool stops = request->done && kind_of(use->entry) == KIND_TCP &&
                 must_stop_short(use->fd, request->direction);
    return stops ? 0 : attempt(use, request, flags);
}

INLINE long attempt_plain(const struct fd_use *use, struct iovec into)
{
    long result = HOST_BRIEFLY(sys(recvfrom, use->fd, into.iov_base, into.iov_len, MSG_DONTWAIT));
    return try_may_hide_end(use, result)
               ? read_if_ended(&SYS_CALL(recvfrom, use->fd, into.iov_base, into.iov_len))
               : result;
}

/* Every blocking read begins here, and waits until a try gives something other than EAGAIN. A read
 * with no flags passes just its buffer, and NULL for `request`. */
INLINE long receive(struct blocking *blocking, struct request *request, int flags,
                    struct iovec plain)
{
    struct fd_use *use = &blocking->use;
    /* Another loop's reads and ours see the same events, but another process's do not. */
    bool drains = !request && load_relaxed(&use->entry->facts.kind) == KIND_TCP &&
                  fd_is_exclusive(use->entry);
    long error = 0;
    if (drains && registry_is_drained(env_peek(), use->fd, use->entry) &&
        !is_nonblocking(use->fd, use->entry))
        error = blocking_wait(blocking, IN, "read", false);
    /* A try follows even if that wait has failed, since it has not shown that there is no data. */
    while (error != -EBADF) {
        long size =
            request ? attempt_unless_stopped(use, request, flags) : attempt_plain(use, plain);
        if (size > 0 && (size_t)size < plain.iov_len && drains)
            registry_note_drained(env_peek(), use->fd, use->entry);
        if (size != -EAGAIN)
            return size;
        if (error || (error = blocking_wait(blocking, IN, "read", false)))
            break;
    }
    return error;
}

/* Waits until a try to write gives something other than EAGAIN. */
INLINE long transmit(struct blocking *blocking, struct request *request, int flags)
{
    struct fd_use *use = &blocking->use;
    /* With TCP Fast Open, the first try starts to connect. */
    for (;; flags &= ~MSG_FASTOPEN) {
        long result = attempt_unless_stopped(use, request, flags);
        enum kind kind = kind_of(use->entry);
        bool connecting = unlikely(result == -EINPROGRESS) && kind == KIND_TCP &&
                          !is_nonblocking(use->fd, use->entry);
        if ((result != -EAGAIN && !connecting) ||
            (kind == KIND_PACKETS && request->for_socket &&
             send_to_backlog(blocking, request, &result)) ||
            (result = blocking_wait(blocking, OUT, "write", false)))
            return result;
    }
}

static long exchange_bytes(struct blocking *blocking, struct request *request, int flags)
{
    struct fd_use *use = &blocking->use;
    enum kind kind = kind_of(use->entry);
    enum direction direction = request->direction;
    long result;
    for (;; flags &= ~MSG_FASTOPEN) {
        result = direction == IN ? receive(blocking, request, flags, (struct iovec){0})
                                 : transmit(blocking, request, flags);
        if (result <= 0 || kind == KIND_PACKETS || !advance(request, result))
            break;
        if (direction == IN && !((flags & MSG_WAITALL || load_relaxed(&low_water_in_use)) &&
                                 wants_more(use->fd, request, flags, request->done))) {
            /* The end of one part is not the end of the data. */
            if (request->done > (size_t)result && !request->buffer.iov_len &&
                (result = attempt(use, request, flags)) > 0)
                request->done += result;
            break;
        }
    }
    if (is_cut_short(result))
        connection_break(use->fd);
    return request->done ? (long)request->done : result;
}

long socket_read(int fd, void *buffer, size_t size, struct fd_entry *entry, reader *otherwise)
{
    struct blocking blocking = blocking_begin(fd, entry, FD_READERS);
    long result = receive(&blocking, NULL, 0, (struct iovec){buffer, size});
    if (unlikely(result < 0) && is_cut_short(result))
        connection_break(blocking.use.fd);
    fd_use_end(&blocking.use);
    return unlikely(result == WRONG_KIND) && otherwise ? otherwise(blocking.use.fd, buffer, size)
                                                       : result;
}

/* Urgent data is awaited only by datagram sockets, which ignore the flag. Unix and netlink sockets
 * ignore MSG_ERRQUEUE. */
static NOINLINE bool special_read_waits(int fd, const struct fd_entry *entry, int flags)
{
    if (!(flags & MSG_ERRQUEUE))
        return kind_of(entry) == KIND_PACKETS;
    int domain = socket_option(fd, SO_DOMAIN);
    return domain == AF_UNIX || domain == AF_NETLINK;
}

long socket_transfer(int fd, struct fd_entry *entry, struct request *request)
{
    int flags = request->for_socket ? request->flags : 0;
    long error = broken_error(fd, entry, request->direction);
    if (unlikely(error))
        return request->done ? (long)request->done : error;
    if (unlikely(!entry || flags & MSG_DONTWAIT) ||
        (unlikely(flags & (MSG_OOB | MSG_ERRQUEUE)) && request->direction == IN &&
         !special_read_waits(fd, entry, flags)))
        return socket_call_with(fd, request, flags | MSG_DONTWAIT);
    struct blocking blocking = blocking_begin(fd, entry, (enum fd_queue)request->direction);
    long result = unlikely(flags & MSG_PEEK) && request->direction == IN
                      ? peek(&blocking, request, flags)
                      : exchange_bytes(&blocking, request, flags);
    fd_use_end(&blocking.use);
    return result;
}
