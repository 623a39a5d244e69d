/* Each call of the read, write, recv and send families becomes a request for its kind of
 * descriptor. */
#include "fd/registry.h"
#include "io/io.h"
#include "io/request.h"

static bool vector_is_empty(const struct iovec *vector, int count)
{
    for (int i = 0; i < count && count <= UIO_MAXIOV; i++)
        if (vector[i].iov_len)
            return false;
    return true;
}

/* Returns whether the kernel answers at once, whatever the descriptor is. */
static bool is_immediate(const struct request *request, enum kind kind)
{
    if (kind == KIND_FILE || kind == KIND_SLOW_FILE)
        return request->flags & RWF_NOWAIT;
    if (kind == KIND_EVENT_FILE ? request->direction == OUT : request->offset != -1)
        return true;
    return kind == KIND_PLAIN || request->flags & RWF_NOWAIT ||
           (request->vector ? vector_is_empty(request->vector, request->count)
                            : !request->buffer.iov_len && request->direction == IN);
}

static NOINLINE long transfer(int fd, struct request *request)
{
    if (!fd_be_fair(env_peek(), fd))
        return -EBADF;
    for (;;) {
        struct fd_entry *entry = describe(fd);
        if (unlikely(!entry) && describe_starved(fd))
            return -ENOMEM;
        enum kind kind = entry ? kind_of(entry) : KIND_PLAIN;
        if (unlikely(is_immediate(request, kind)))
            return plain_transfer(fd, request);
        long result = kind_is_socket(kind) ? socket_transfer(fd, entry, request)
                      : kind < KIND_FILE   ? pipe_transfer(fd, entry, request)
                                           : file_transfer(fd, entry, request);
        if (likely(result != WRONG_KIND))
            return result;
        if (kind_of(entry) == kind)
            fd_distrust(entry);
    }
}

static long socket_call(int fd, struct request *request)
{
    if (!fd_be_fair(env_peek(), fd))
        return -EBADF;
    struct fd_entry *entry = describe(fd);
    if (unlikely(entry && !kind_is_socket(kind_of(entry)))) {
        fd_distrust(entry);
        entry = describe(fd);
    }
    if (unlikely(!entry) && describe_starved(fd))
        return -ENOMEM;
    request->for_socket = true;
    return socket_transfer(fd, entry, request);
}

/* Returns the entry of a socket if a call on it may make its first try at once, or else NULL. */
INLINE struct fd_entry *socket_entry_fast(int fd)
{
    struct fd_entry *entry = describe(fd);
    bool socket = kind_is_socket(kind_of(entry)) && !load_relaxed(&entry->broken_inode);
    return likely(socket && ++env_peek()->sched.calls_without_wait <= CALLS_PER_TURN) ? entry
                                                                                      : NULL;
}

static NOINLINE long read_any_kind(int fd, void *buffer, size_t size)
{
    return transfer(fd, &(struct request){{buffer, size}, .direction = IN, .offset = -1});
}

/* What this learns saves the look of the poll that follows. */
INLINE long read_at_once(int fd, void *buffer, size_t size, const struct fd_entry *entry)
{
    long result = HOST_BRIEFLY(sys(recvfrom, fd, buffer, size, MSG_DONTWAIT));
    if (result == -EAGAIN || (result > 0 && (size_t)result < size && kind_of(entry) == KIND_TCP))
        registry_note_drained(env_peek(), fd, entry);
    return result;
}

long io_read(int fd, void *buffer, size_t size)
{
    struct fd_entry *entry =
        size && !load_relaxed(&low_water_in_use) ? socket_entry_fast(fd) : NULL;
    if (entry && !is_surely_nonblocking(entry))
        return socket_read(fd, buffer, size, entry, read_any_kind);
    long result = entry ? read_at_once(fd, buffer, size, entry) : WRONG_KIND;
    return likely(result != WRONG_KIND) ? result : read_any_kind(fd, buffer, size);
}

/* Goes on from a first try that gave `sent`, which is -EAGAIN if there was none. */
static NOINLINE long write_rest(int fd, struct request *request, long sent)
{
    if (sent > 0) {
        request_advance(request, sent);
        return socket_transfer(fd, fd_find(fd), request);
    }
    if (sent != -EAGAIN && sent != -EINPROGRESS && sent != -ENOTSOCK)
        return sent;
    return request->for_socket ? socket_call(fd, request) : transfer(fd, request);
}

INLINE long write_bytes(int fd, const void *buffer, size_t size, int flags, bool for_socket)
{
    struct fd_entry *entry = socket_entry_fast(fd);
    long sent = entry ? HOST_BRIEFLY(sys(sendto, fd, buffer, size, flags | MSG_DONTWAIT)) : -EAGAIN;
    if (likely(sent == (long)size) ||
        (entry && sent != -ENOTSOCK && (flags & MSG_DONTWAIT || is_surely_nonblocking(entry))))
        return sent;
    return write_rest(fd,
                      &(struct request){{(void *)buffer, size},
                                        .flags = flags,
                                        .direction = OUT,
                                        .for_socket = for_socket,
                                        .offset = for_socket ? 0 : -1},
                      sent);
}

long io_write(int fd, const void *buffer, size_t size)
{
    /* writev of nothing returns early, where write sends an empty datagram or finds a bad size. */
    if (unlikely(!size)) {
        struct fd_entry *entry = describe(fd);
        if (!entry || !kind_is_socket(kind_of(entry)))
            return host_make(&SYS_CALL(write, fd, buffer, size));
    }
    return write_bytes(fd, buffer, size, 0, false);
}

bool io_call_directly(struct sys_call *call)
{
    long number = call->number, *arg = call->arg;
    bool unadorned = number == SYS_read || number == SYS_write;
    if (number == SYS_read && !arg[2])
        return false;
    const struct fd_entry *entry = fd_find((int)arg[0]);
    if (!entry || !is_surely_nonblocking(entry))
        return false;
    /* The loop has a use for the result of a read if it waits for the socket. */
    bool reads = number == SYS_read || number == SYS_recvfrom;
    if ((reads && registry_has(env_peek(), (int)arg[0], entry)) || !socket_entry_fast((int)arg[0]))
        return false;
    /* These two take a shorter way through the kernel. */
    if (unadorned)
        *call = (struct sys_call){number == SYS_read ? SYS_recvfrom : SYS_sendto,
                                  {arg[0], arg[1], arg[2]}};
    arg[3] |= MSG_DONTWAIT;
    return true;
}

static long vector_transfer(int fd, enum direction direction, const struct iovec *vector, int count,
                            off_t offset, int flags)
{
    struct request request = {
        .vector = vector, .count = count, .flags = flags, .direction = direction, .offset = offset};
    if ((uintptr_t)vector < sys_page_size())
        return sys_gate(fd, (long)vector, count, 0, 0, 0, direction == IN ? SYS_readv : SYS_writev);
    return transfer(fd, &request);
}

long io_readv(int fd, const struct iovec *vector, int count, off_t offset, int flags)
{
    return vector_transfer(fd, IN, vector, count, offset, flags);
}

long io_writev(int fd, const struct iovec *vector, int count, off_t offset, int flags)
{
    return vector_transfer(fd, OUT, vector, count, offset, flags);
}

long io_recvfrom(int fd, void *buffer, size_t size, int flags, struct sockaddr *from,
                 socklen_t *length)
{
    struct fd_entry *entry = !(flags & ~MSG_DONTWAIT) && !from && !load_relaxed(&low_water_in_use)
                                 ? socket_entry_fast(fd)
                                 : NULL;
    if (likely(entry))
        return flags || is_surely_nonblocking(entry) ? read_at_once(fd, buffer, size, entry)
                                                     : socket_read(fd, buffer, size, entry, NULL);
    return socket_call(fd, &(struct request){{buffer, size},
                                             .flags = flags,
                                             .direction = IN,
                                             .address = from,
                                             .address_length = (long)length});
}

long io_sendto(int fd, const void *buffer, size_t size, int flags, const struct sockaddr *to,
               socklen_t length)
{
    if (likely(!to))
        return write_bytes(fd, buffer, size, flags, true);
    return socket_call(fd, &(struct request){{(void *)buffer, size},
                                             .flags = flags,
                                             .direction = OUT,
                                             .address = (struct sockaddr *)to,
                                             .address_length = length});
}

static long message_call(int fd, enum direction direction, struct msghdr *message, int flags)
{
    struct request request = {
        .flags = flags, .direction = direction, .by_message = true, .message = message};
    return io_note_message(socket_call(fd, &request), message, direction == OUT);
}

long io_recvmsg(int fd, struct msghdr *message, int flags)
{
    return message_call(fd, IN, message, flags);
}

long io_sendmsg(int fd, const struct msghdr *message, int flags)
{
    struct fd_entry *entry = socket_entry_fast(fd);
    if (entry && is_surely_nonblocking(entry))
        return io_note_message(HOST_BRIEFLY(sys(sendmsg, fd, message, flags | MSG_DONTWAIT)),
                               message, true);
    return message_call(fd, OUT, (struct msghdr *)message, flags);
}
