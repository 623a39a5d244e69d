/* This file sends each system call to its handler. One that is not here passes through: it does not
 * wait, or waits only briefly and uninterruptibly, as stat and mmap do. */
#include "base/linux.h"
#include "io/blocking.h"
#include "io/helper.h"
#include "io/io.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ipc.h>
#include <sys/sem.h>

/* ARM64 does not have the older calls. These numbers match nothing. */
#ifndef SYS_open
enum {
    SYS_open = INT_MIN,
    SYS_creat,
    SYS_dup2,
    SYS_pipe,
    SYS_signalfd,
    SYS_eventfd,
    SYS_epoll_create,
    SYS_inotify_init,
    SYS_poll,
    SYS_select,
    SYS_epoll_wait
};
#endif

static long positioned(enum direction direction, const long *arg, const struct iovec *vector,
                       int count)
{
    if (arg[3] < 0)
        return -EINVAL;
    return (direction == IN ? io_readv : io_writev)((int)arg[0], vector, count, arg[3], 0);
}

static long open_file(const struct sys_call *call, int directory, long path, long flags, long mode)
{
    return io_parks() ? io_openat(directory, (char *)path, (int)flags, mode)
                      : io_note_new(host_make(call));
}

/* Opening one end of a FIFO waits for the other. */
static long open_resolved(const struct sys_call *call)
{
    struct stat status;
    bool fifo = io_parks() && !calls_may_block() &&
                !sys(newfstatat, call->arg[0], call->arg[1], &status, 0) &&
                S_ISFIFO(status.st_mode);
    return io_note_new(fifo ? helper_call(LANE_ENDLESS, "open", call, 0) : host_make(call));
}

static int64_t after_ms(long milliseconds)
{
    return deadline_after((int)milliseconds * MILLISECOND);
}

/* ppoll and pselect6 write back the time that is left. */
static long time_left(long result, struct timespec *timeout, int64_t deadline)
{
    if (timeout && deadline > AT_ONCE && deadline != NEVER)
        *timeout = timespec_from_ns(deadline_left(deadline));
    return result;
}

static long select_with(const long *arg, struct timespec *timeout, const signal_set *mask)
{
    int64_t deadline = io_deadline(timeout);
    if (deadline < 0)
        return deadline;
    return time_left(
        io_select((int)arg[0], (void *)arg[1], (void *)arg[2], (void *)arg[3], deadline, mask),
        timeout, deadline);
}

long io_select_microseconds(int limit, fd_set *readable, fd_set *writable, fd_set *urgent,
                            struct timeval *given)
{
    const long arg[] = {limit, (long)readable, (long)writable, (long)urgent};
    if (!given)
        return select_with(arg, NULL, NULL);
    struct timespec timeout = {given->tv_sec + given->tv_usec / 1000000,
                               given->tv_usec % 1000000 * 1000};
    long result = select_with(arg, &timeout, NULL);
    if (result != -EINVAL)
        *given = (struct timeval){timeout.tv_sec, timeout.tv_nsec / 1000};
    return result;
}

/* `result` is from a try that could not block, and `busy` its answer where the real call would. */
static long helper_unless(long result, long busy, const char *what, const struct sys_call *call)
{
    return result == busy ? helper_call(LANE_ENDLESS, what, call, 0) : result;
}

static long ipc_message(const struct sys_call *call, int flags_arg, long busy)
{
    struct sys_call now = *call;
    now.arg[flags_arg] |= IPC_NOWAIT;
    long result = HOST_BRIEFLY(sys_make(&now));
    return call->arg[flags_arg] & IPC_NOWAIT
               ? result
               : unrestarted(helper_unless(result, busy, "message queue", call));
}

/* Makes a call that matters to us only because it may wait. Hooks must be on. */
static long call_parking(const struct sys_call *call)
{
    const long *arg = call->arg;
    int fd = (int)arg[0];
    void *data = (void *)arg[1];
    int64_t deadline;
    struct timespec zero = {0};
    switch (call->number) {
    /* These wait for one descriptor. */
    case SYS_read:
        return io_read(fd, data, arg[2]);
    case SYS_write:
        return io_write(fd, data, arg[2]);
    case SYS_readv:
        return io_readv(fd, data, (int)arg[2], -1, 0);
    case SYS_writev:
        return io_writev(fd, data, (int)arg[2], -1, 0);
    case SYS_pread64:
    case SYS_pwrite64:
        return positioned(call->number == SYS_pread64 ? IN : OUT, arg,
                          &(struct iovec){data, arg[2]}, 1);
    case SYS_preadv:
    case SYS_pwritev:
        return positioned(call->number == SYS_preadv ? IN : OUT, arg, data, (int)arg[2]);
    case SYS_preadv2:
        return io_readv(fd, data, (int)arg[2], arg[3], (int)arg[5]);
    case SYS_pwritev2:
        return io_writev(fd, data, (int)arg[2], arg[3], (int)arg[5]);
    case SYS_recvfrom:
        return io_recvfrom(fd, data, arg[2], (int)arg[3], (void *)arg[4], (void *)arg[5]);
    case SYS_sendto:
        return io_sendto(fd, data, arg[2], (int)arg[3], (void *)arg[4], arg[5]);
    case SYS_connect:
        return io_connect(fd, data, arg[2]);
    case SYS_sendfile:
    case SYS_splice:
    case SYS_tee:
    case SYS_vmsplice:
        return io_splice(call);
    case SYS_flock:
        return io_flock(fd, (int)arg[1]);

    /* These wait for several descriptors, a time, a signal or a child. */
    case SYS_poll:
        return io_poll((void *)arg[0], (unsigned)arg[1], after_ms(arg[2]), NULL);
    case SYS_ppoll:
        if ((deadline = io_deadline((void *)arg[2])) < 0)
            return deadline;
        return time_left(io_poll((void *)arg[0], (unsigned)arg[1], deadline, (void *)arg[3]),
                         (void *)arg[2], deadline);
    case SYS_select:
        return io_select_microseconds((int)arg[0], (void *)arg[1], (void *)arg[2], (void *)arg[3],
                                      (void *)arg[4]);
    case SYS_pselect6:
        return select_with(arg, (void *)arg[4], arg[5] ? *(signal_set **)arg[5] : NULL);
    case SYS_epoll_wait:
        return io_epoll_wait((int)arg[0], (void *)arg[1], (int)arg[2], after_ms(arg[3]), NULL);
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        deadline = call->number == SYS_epoll_pwait ? after_ms(arg[3]) : io_deadline((void *)arg[3]);
        if (deadline < 0)
            return deadline;
        return io_epoll_wait((int)arg[0], (void *)arg[1], (int)arg[2], deadline, (void *)arg[4]);
    case SYS_nanosleep:
        return io_sleep(CLOCK_MONOTONIC, 0, (void *)arg[0], (void *)arg[1]);
    case SYS_clock_nanosleep:
        return io_sleep((int)arg[0], (int)arg[1], (void *)arg[2], (void *)arg[3]);
    case SYS_rt_sigtimedwait:
        return io_sigtimedwait((void *)arg[0], (void *)arg[1], (void *)arg[2], arg[3]);
    case SYS_wait4:
    case SYS_waitid:
        return io_wait_child(call);
    case SYS_sched_yield:
        yield_implicitly();
        return 0;

    /* These cannot be polled, so they go to a helper, after a try where one is possible. */
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync:
    case SYS_syncfs:
    case SYS_sync_file_range:
    case SYS_msync:
    case SYS_fallocate:
    case SYS_readahead:
    case SYS_copy_file_range:
        return io_disk_call("disk", call);
    case SYS_msgsnd:
        return ipc_message(call, 3, -EAGAIN);
    case SYS_msgrcv:
        return ipc_message(call, 4, -ENOMSG);
    case SYS_semop:
    case SYS_semtimedop:
        return unrestarted(helper_unless(sys(semtimedop, arg[0], arg[1], arg[2], &zero), -EAGAIN,
                                         "semaphore", call));
    /* A POSIX queue can be polled, but the kernel serves its own waiters first, and mq_notify
     * depends on whether it has any. */
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive:
        return helper_unless(
            HOST_BRIEFLY(sys_gate(arg[0], arg[1], arg[2], arg[3], (long)&zero, 0, call->number)),
            -ETIMEDOUT, "message queue", call);
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        if (arg[1] <= 0)
            return sys_make(call);
        /* With a minimum of one, a try that finds anything is the whole call. */
        return unrestarted(helper_unless(
            arg[1] == 1 ? sys(io_getevents, arg[0], 0, arg[2], arg[3], &zero) : 0, 0, "aio", call));
    case SYS_syslog:
        return helper_call(LANE_ENDLESS, "kernel", call, 0);
    default:
        return host_make(call);
    }
}

/* The calls that are listed here change the table of descriptors or wake coroutines, so they matter
 * with hooks off too. */
long io_call(const struct sys_call *call)
{
    const long *arg = call->arg;
    int fd = (int)arg[0];
    void *data = (void *)arg[1];
    bool parks = io_parks();
    switch (call->number) {
    case SYS_close:
        return io_close(fd);
    case SYS_close_range:
        return io_close_range(arg[0], arg[1], arg[2]);
    case SYS_fcntl:
        return io_fcntl(fd, (int)arg[1], arg[2]);
    case SYS_ioctl:
        return io_ioctl(fd, arg[1], (void *)arg[2]);
    case SYS_futex:
        return io_futex((uint32_t *)arg[0], (int)arg[1], arg[2], (void *)arg[3], (uint32_t *)arg[4],
                        arg[5]);
    case SYS_futex_waitv:
    case SYS_futex_wait:
    case SYS_futex_wake:
    case SYS_futex_requeue:
        return io_futex2(call);
    case SYS_dup:
        return io_note_duplicate(sys_make(call), fd);
    case SYS_dup2:
    case SYS_dup3:
        return io_dup_onto(call);
    case SYS_socket:
        return io_note_socket(sys_make(call), fd, (int)arg[1], (int)arg[2]);
    case SYS_eventfd2:
    case SYS_timerfd_create:
        return io_note_counter(HOST_BRIEFLY(sys_make(call)), (int)arg[1]);
    case SYS_socketpair:
        return io_note_socket_pair(sys_make(call), (int *)arg[3], fd, (int)arg[1]);
    case SYS_pipe:
    case SYS_pipe2:
        return io_note_pipe(sys_make(call), (int *)arg[0],
                            call->number == SYS_pipe2 ? (int)arg[1] : 0);
    case SYS_setsockopt:
        return io_note_option(sys_make(call), fd, (int)arg[1], (int)arg[2]);
    case SYS_signalfd:
    case SYS_signalfd4:
        return fd < 0 ? io_note_new(sys_make(call)) : sys_make(call);
    case SYS_epoll_ctl:
        return io_note_epoll_item(sys_make(call), fd, (int)arg[1], (void *)arg[3]);
    case SYS_open:
        return open_file(call, AT_FDCWD, arg[0], arg[1], arg[2]);
    case SYS_creat:
        return open_file(call, AT_FDCWD, arg[0], O_CREAT | O_WRONLY | O_TRUNC, arg[1]);
    case SYS_openat:
        return open_file(call, fd, arg[1], arg[2], arg[3]);
    case SYS_openat2:
        return open_resolved(call);
    case SYS_eventfd:
    case SYS_epoll_create:
    case SYS_inotify_init:
    case SYS_open_by_handle_at:
    case SYS_epoll_create1:
    case SYS_inotify_init1:
    case SYS_fanotify_init:
    case SYS_memfd_create:
    case SYS_mq_open:
    case SYS_pidfd_open:
    case SYS_pidfd_getfd:
    case SYS_perf_event_open:
    case SYS_userfaultfd:
    case SYS_io_uring_setup:
        return io_note_new(host_make(call));
    case SYS_accept:
    case SYS_accept4: {
        int flags = call->number == SYS_accept4 ? (int)arg[3] : 0;
        if (parks)
            return io_accept(fd, data, (void *)arg[2], flags);
        fd_shared(fd);
        return io_note_accepted(host_make(call), fd, flags);
    }
    case SYS_recvmsg:
        return parks ? io_recvmsg(fd, data, (int)arg[2])
                     : io_note_message(host_make(call), data, false);
    case SYS_sendmsg:
        return parks ? io_sendmsg(fd, data, (int)arg[2])
                     : io_note_message(host_make(call), data, true);
    case SYS_recvmmsg:
        return parks ? io_recvmmsg(fd, data, arg[2], (int)arg[3], (void *)arg[4])
                     : io_note_messages(host_make(call), data, false);
    case SYS_sendmmsg:
        return parks ? io_sendmmsg(fd, data, arg[2], (int)arg[3])
                     : io_note_messages(host_make(call), data, true);
    default:
        return parks ? call_parking(call) : host_make(call);
    }
}
