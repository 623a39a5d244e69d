/* These functions are the blocking system calls as a coroutine makes them. A call takes the
 * kernel's arguments, and returns what the kernel would give a thread: its result or -errno. It can
 * also fail with ECANCELED, with ETIMEDOUT for co_set_deadline, and with EBADF when its descriptor
 * is closed. After ALERT_SIGNAL it gives -ERESTART where SA_RESTART would apply, and -EINTR
 * elsewhere. Unless its comment says otherwise, a function may be called only if io_parks(). */
#ifndef IO_IO_H
#define IO_IO_H

#include "base/sys.h"
#include "core/env.h"
#include "core/host.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>

INLINE bool io_parks(void)
{
    env_t *env = env_peek();
    return env && env->current->hooks;
}

/* Returns whether a call may block in the kernel without holding up the other coroutines. */
INLINE bool calls_may_block(void)
{
    return env_host;
}

/* Returns whether the program's signal handlers wait until the runtime has returned. Whoever holds
 * them back also handles SIGNAL_INTERRUPT. */
INLINE bool handlers_are_deferred(void)
{
    return env_host;
}

/* Returns whether every system call of every thread comes through io/. */
INLINE bool all_calls_are_seen(void)
{
    return env_host;
}

/* Makes any system call by number. It is safe with hooks off, and then blocks the thread. */
long io_call(const struct sys_call *call);
/* This is select, which not every architecture has as a system call. */
long io_select_microseconds(int limit, fd_set *readable, fd_set *writable, fd_set *urgent,
                            struct timeval *timeout);

/* These are in io/transfer.c. An offset of -1 means the file's own. */
long io_read(int fd, void *buffer, size_t size);
long io_write(int fd, const void *buffer, size_t size);
long io_readv(int fd, const struct iovec *vector, int count, off_t offset, int flags);
long io_writev(int fd, const struct iovec *vector, int count, off_t offset, int flags);
long io_recvfrom(int fd, void *buffer, size_t size, int flags, struct sockaddr *from,
                 socklen_t *length);
long io_sendto(int fd, const void *buffer, size_t size, int flags, const struct sockaddr *to,
               socklen_t length);
long io_recvmsg(int fd, struct msghdr *message, int flags);
long io_sendmsg(int fd, const struct msghdr *message, int flags);
/* If the call moves bytes on a non-blocking socket, turns it into one that the caller may just
 * make. Should that give -ENOTSOCK, the original must be made as usual. */
bool io_call_directly(struct sys_call *call);

/* Only these calls may be given to io_call_directly. */
INLINE bool io_is_plain_transfer(long number)
{
    return number == SYS_read || number == SYS_write || number == SYS_recvfrom ||
           number == SYS_sendto;
}

/* These are in io/batch.c. */
long io_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                 struct timespec *timeout);
long io_sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags);

/* Makes a sendfile, splice, tee or vmsplice. */
long io_splice(const struct sys_call *call);

/* These are in io/connection.c. */
long io_accept(int fd, struct sockaddr *address, socklen_t *length, int flags);
long io_connect(int fd, const struct sockaddr *address, socklen_t length);
/* This must precede another library's connect. Returns the error for a task that is cancelled or
 * past its deadline, or 0. */
long io_connect_refusal(int fd);

/* These are in io/multiplex.c. A mask is applied only to take the signals that it unblocks. */
long io_poll(struct pollfd *fds, nfds_t count, int64_t deadline, const signal_set *mask);
long io_select(int limit, fd_set *readable, fd_set *writable, fd_set *urgent, int64_t deadline,
               const signal_set *mask);
long io_epoll_wait(int fd, struct epoll_event *events, int capacity, int64_t deadline,
                   const signal_set *mask);
long io_sigtimedwait(const signal_set *set, siginfo_t *info, const struct timespec *timeout,
                     size_t set_size);
/* Returns the deadline for a timeout that may be NULL, or -EINVAL. */
int64_t io_deadline(const struct timespec *timeout);

/* These are in io/sleep.c. */
long io_sleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left);
/* Makes a wait4 or waitid. */
long io_wait_child(const struct sys_call *call);

/* These are in io/file.c. */
long io_openat(int directory, const char *path, int flags, mode_t mode);
long io_flock(int fd, int operation);
/* Makes a call that ends by itself but may wait for a disk, such as fsync. */
long io_disk_call(const char *what, const struct sys_call *call);

/* These are in io/futex.c, and are safe with hooks off. */
long io_futex(uint32_t *word, int operation, uint32_t value, const struct timespec *timeout,
              uint32_t *word2, uint32_t value3);
/* Makes a futex_waitv, futex_wait, futex_wake or futex_requeue. */
long io_futex2(const struct sys_call *call);

/* These are in io/descriptor.c. They keep the table true, and are safe with hooks off. */
long io_close(int fd);
long io_close_range(unsigned first, unsigned last, unsigned flags);
long io_fcntl(int fd, int command, long argument);
long io_ioctl(int fd, unsigned long request, void *argument);
bool io_ioctl_waits(unsigned request);
/* Makes a dup2 or dup3. */
long io_dup_onto(const struct sys_call *call);
/* This must precede a close. Returns false if `fd` is ours, and must seem not to be open. */
bool io_note_closing(int fd);
/* These follow a call, take its result, and return it. They ignore a failure. */
long io_note_new(long fd);
long io_note_fifo(long fd);
long io_note_counter(long fd, int flags); /* This follows eventfd or timerfd_create. */
long io_note_duplicate(long copy, int original);
long io_note_socket(long fd, int domain, int type, int protocol);
long io_note_accepted(long fd, int listener, int flags);
long io_note_pipe(long result, const int fds[2], int flags);
long io_note_socket_pair(long result, const int fds[2], int domain, int type);
long io_note_option(long result, int fd, int level, int name);
long io_note_epoll_item(long result, int fd, int operation, const struct epoll_event *event);
long io_note_message(long result, const struct msghdr *message, bool sent);
long io_note_messages(long count, const struct mmsghdr *messages, bool sent);

#endif
