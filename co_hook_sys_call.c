/* The hooks for read, write, poll and sockets. hook/ has the rest. */
#include "fd/fd.h"
#include "hook/hook.h"

#include <unistd.h>

HOOK(ssize_t, read, (int fd, void *buffer, size_t size), (fd, buffer, size),
     io_read(fd, buffer, size))
HOOK(ssize_t, write, (int fd, const void *buffer, size_t size), (fd, buffer, size),
     io_write(fd, buffer, size))
HOOK(ssize_t, readv, (int fd, const struct iovec *vector, int count), (fd, vector, count),
     io_readv(fd, vector, count, -1, 0))
HOOK(ssize_t, writev, (int fd, const struct iovec *vector, int count), (fd, vector, count),
     io_writev(fd, vector, count, -1, 0))
HOOK_CHECKED(ssize_t, __read_chk, (int fd, void *buffer, size_t size, size_t room), size <= room,
             read(fd, buffer, size))

HOOK(ssize_t, recv, (int fd, void *buffer, size_t size, int flags), (fd, buffer, size, flags),
     io_recvfrom(fd, buffer, size, flags, NULL, NULL))
HOOK(ssize_t, recvfrom,
     (int fd, void *buffer, size_t size, int flags, struct sockaddr *from, socklen_t *length),
     (fd, buffer, size, flags, from, length), io_recvfrom(fd, buffer, size, flags, from, length))
HOOK_EITHER(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags),
            io_recvmsg(fd, message, flags),
            io_note_message(REAL(recvmsg)(fd, message, flags), message, false))
HOOK_EITHER(int, recvmmsg,
            (int fd, struct mmsghdr *messages, unsigned count, int flags, struct timespec *timeout),
            io_recvmmsg(fd, messages, count, flags, timeout),
            io_note_messages(REAL(recvmmsg)(fd, messages, count, flags, timeout), messages, false))
HOOK_CHECKED(ssize_t, __recv_chk, (int fd, void *buffer, size_t size, size_t room, int flags),
             size <= room, recv(fd, buffer, size, flags))
HOOK_CHECKED(ssize_t, __recvfrom_chk,
             (int fd, void *buffer, size_t size, size_t room, int flags, struct sockaddr *from,
              socklen_t *length),
             size <= room, recvfrom(fd, buffer, size, flags, from, length))

HOOK(ssize_t, send, (int fd, const void *buffer, size_t size, int flags), (fd, buffer, size, flags),
     io_sendto(fd, buffer, size, flags, NULL, 0))
HOOK(ssize_t, sendto,
     (int fd, const void *buffer, size_t size, int flags, const struct sockaddr *to,
      socklen_t length),
     (fd, buffer, size, flags, to, length), io_sendto(fd, buffer, size, flags, to, length))
HOOK_EITHER(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags),
            io_sendmsg(fd, message, flags),
            io_note_message(REAL(sendmsg)(fd, message, flags), message, true))
HOOK_EITHER(int, sendmmsg, (int fd, struct mmsghdr *messages, unsigned count, int flags),
            io_sendmmsg(fd, messages, count, flags),
            io_note_messages(REAL(sendmmsg)(fd, messages, count, flags), messages, true))

/* With libcorun.a we come before a preloaded proxy shim, which has to see every connection. Hooks
 * stay on, so its talk with the proxy parks. */
EXPORT int connect(int fd, const struct sockaddr *address, socklen_t length)
{
    typeof(&connect) next = REAL(connect);
    if (!io_parks())
        return next(fd, address, length);
    if (real_is_libc(next))
        return (int)sys_to_libc(io_connect(fd, address, length));
    long refusal = io_connect_refusal(fd);
    return refusal ? (int)sys_to_libc(refusal) : next(fd, address, length);
}

/* A thread that blocks in the kernel is a rival for every connection. */
static int accept_unhooked(int fd, struct sockaddr *address, socklen_t *length, int flags)
{
    fd_shared(fd);
    int accepted =
        flags ? REAL(accept4)(fd, address, length, flags) : REAL(accept)(fd, address, length);
    return (int)io_note_accepted(accepted, fd, flags);
}

HOOK_EITHER(int, accept4, (int fd, struct sockaddr *address, socklen_t *length, int flags),
            io_accept(fd, address, length, flags), accept_unhooked(fd, address, length, flags))

EXPORT int accept(int fd, struct sockaddr *address, socklen_t *length)
{
    return accept4(fd, address, length, 0);
}

int co_accept(int fd, struct sockaddr *address, socklen_t *length)
{
    return accept4(fd, address, length, 0);
}
/* Programs written for libco declare it themselves, with C++ linkage. */
HOOK_ALIAS(_Z9co_acceptiP8sockaddrPj, co_accept);

EXPORT int socket(int domain, int type, int protocol)
{
    return (int)io_note_socket(REAL(socket)(domain, type, protocol), domain, type, protocol);
}

EXPORT int socketpair(int domain, int type, int protocol, int fds[2])
{
    return (int)io_note_socket_pair(REAL(socketpair)(domain, type, protocol, fds), fds, domain,
                                    type);
}

EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    return (int)io_note_option(REAL(setsockopt)(fd, level, name, value, length), fd, level, name);
}

HOOK_EITHER(int, poll, (struct pollfd fds[], nfds_t count, int timeout_ms),
            io_poll(fds, count, deadline_after(timeout_ms *MILLISECOND), NULL),
            (hook_before_sleep(timeout_ms * MILLISECOND), REAL(poll)(fds, count, timeout_ms)))
HOOK_CHECKED(int, __poll_chk, (struct pollfd fds[], nfds_t count, int timeout_ms, size_t room),
             count <= room / sizeof *fds, poll(fds, count, timeout_ms))
