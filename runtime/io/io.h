/* What each blocking system call means on a coroutine, for both the hooks and the preload library.
 *
 * A call takes the kernel's arguments, and returns what the kernel would give a thread: its result
 * or -errno. It can also fail with ECANCELED, with ETIMEDOUT for co_set_deadline, and with EBADF
 * when its descriptor is closed. After ALERT_SIGNAL it gives -ERESTART where SA_RESTART would
 * apply, and -EINTR elsewhere. Unless its comment says so, call it only if io_parks(). */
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

/* io/calls.c: any system call by number. Safe with hooks off, and then blocks the thread. */
long io_call(const struct sys_call *call);
/* select, which not every architecture has as a system call. */
long io_select_microseconds(int limit, fd_set *readable, fd_set *writable, fd_set *urgent,
                            struct timeval *timeout);

/* io/transfer.c. An offset of -1 means the file's own. */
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

/* io/batch.c */
long io_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                 struct timespec *timeout);
long io_sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags);

/* io/splice.c: sendfile, splice, tee and vmsplice. */
long io_splice(const struct sys_call *call);

/* io/connection.c */
long io_accept(int fd, struct sockaddr *address, socklen_t *length, int flags);
long io_connect(int fd, const struct sockaddr *address, socklen_t length);
/* Call before another library's connect. Gives the error for a task that is cancelled or past its
 * deadline, or 0. */
long io_connect_refusal(int fd);
/* With hooks off: call before a blocking accept, and again after EAGAIN. True if our O_NONBLOCK was
 * on the listener; it no longer is. */
bool io_listener_restore(int fd);
/* Call before another program can inherit the descriptors. Safe with hooks off. */
void io_before_exec(void);

/* io/multiplex.c. A mask is applied only to take the signals that it unblocks. */
long io_poll(struct pollfd *fds, nfds_t count, int64_t deadline, const signal_set *mask);
long io_select(int limit, fd_set *readable, fd_set *writable, fd_set *urgent, int64_t deadline,
               const signal_set *mask);
long io_epoll_wait(int fd, struct epoll_event *events, int capacity, int64_t deadline,
                   const signal_set *mask);
long io_sigtimedwait(const signal_set *set, siginfo_t *info, const struct timespec *timeout,
                     size_t set_size);
/* The deadline for a timeout that may be NULL, or -EINVAL. */
int64_t io_deadline(const struct timespec *timeout);

/* io/sleep.c */
long io_sleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left);
/* wait4 and waitid. */
long io_wait_child(const struct sys_call *call);

/* io/file.c */
long io_openat(int directory, const char *path, int flags, mode_t mode);
long io_flock(int fd, int operation);
/* A call that ends by itself but may wait for a disk, such as fsync. */
long io_disk_call(const char *what, const struct sys_call *call);

/* io/uring.c: io_uring_enter. */
long io_uring_wait(const struct sys_call *call);

/* io/futex.c. Safe with hooks off. */
long io_futex(uint32_t *word, int operation, uint32_t value, const struct timespec *timeout,
              uint32_t *word2, uint32_t value3);
/* futex_waitv, futex_wait, futex_wake or futex_requeue. */
long io_futex2(const struct sys_call *call);

/* io/descriptor.c: keeping the table true. All are safe with hooks off. */
long io_close(int fd);
long io_close_range(unsigned first, unsigned last, unsigned flags);
long io_fcntl(int fd, int command, long argument);
long io_ioctl(int fd, unsigned long request, void *argument);
bool io_ioctl_waits(unsigned request);
/* dup2 and dup3. */
long io_dup_onto(const struct sys_call *call);
/* Call before closing `fd`. False if it is ours, and must seem not to be open. */
bool io_note_closing(int fd);
/* These follow a call, take its result, and return it. They ignore a failure. */
long io_note_new(long fd);
long io_note_duplicate(long copy, int original);
long io_note_socket(long fd, int domain, int type, int protocol);
long io_note_accepted(long fd, int listener, int flags);
long io_note_pair(long result, const int fds[2]);
long io_note_option(long result, int fd, int level, int name);
long io_note_message(long result, const struct msghdr *message, bool sent);
long io_note_messages(long count, const struct mmsghdr *messages, bool sent);

#endif
