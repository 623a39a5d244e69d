/* Reading and writing pipes, terminals, and descriptors such as eventfd. */
#include "io/helper.h"
#include "io/request.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

/* eventfd, timerfd and signalfd refuse a buffer that cannot hold a record, and do not wait first.
 */
static bool read_is_too_short(int fd, const struct iovec *parts, int count)
{
    struct stat status;
    return count == 1 && parts->iov_len < sizeof(uint64_t) && !sys(fstat, fd, &status) &&
           !(status.st_mode & S_IFMT);
}

/* Asks poll first. Once it says yes, a read takes what there is, and a pipe has room for PIPE_BUF.
 */
static long attempt_polled(int fd, struct fd_entry *entry, const struct request *request)
{
    int count;
    struct sys_call call = request_call(request, fd, 0, &count);
    if (is_nonblocking(fd, entry))
        return sys_make(&call);
    const struct iovec *parts = (const struct iovec *)call.arg[1];
    if (!events_now(fd, request->direction == IN ? POLLIN : POLLOUT))
        return request->direction == IN && read_is_too_short(fd, parts, count)
                   ? call_nonblocking(fd, &call)
                   : -EAGAIN;
    size_t size = 0;
    int fitting = 0;
    while (request->direction == OUT && fitting < count &&
           parts[fitting].iov_len <= PIPE_BUF - size)
        size += parts[fitting++].iov_len;
    /* For an eventfd, poll promises room for 1. */
    uint64_t one = 1;
    if (size == sizeof one && parts->iov_len == size && sys(fcntl, fd, F_GETPIPE_SZ) < 0 &&
        memcmp(parts->iov_base, &one, size) != 0)
        return call_nonblocking(fd, &call);
    if (request->direction == IN || fitting == count || sys(fcntl, fd, F_GETPIPE_SZ) < 0)
        return sys_make(&call);
    return size ? sys(writev, fd, parts, fitting)
                : sys(write, fd, parts[fitting].iov_base, PIPE_BUF);
}

/* Of two threads that poll at once, the one that came second to the data would block in the kernel.
 * So they take turns. A turn is taken over in the end, as a signal handler may have left it. */
static long attempt_in_turn(int fd, struct fd_entry *entry, const struct request *request)
{
    enum { MOST_PAUSES = 2000 /* over 100 ms */ };
    for (unsigned tries = 0;
         fetch_or(&entry->known, KNOWN_IN_TURN) & KNOWN_IN_TURN && tries < MOST_PAUSES;)
        spin_pause(&tries);
    long result = attempt_polled(fd, entry, request);
    fetch_and(&entry->known, (uint8_t)~KNOWN_IN_TURN);
    return result;
}

static long attempt(int fd, struct fd_entry *entry, const struct request *request)
{
    unsigned refuses = KNOWN_REFUSES_NOWAIT << request->direction;
    if (!entry_knows(entry, refuses)) {
        int count;
        struct sys_call call = request_call(request, fd, RWF_NOWAIT, &count);
        long result = sys_make(&call);
        /* ENOSYS is qemu-user's answer. */
        if (result != -EOPNOTSUPP && result != -ENOSYS)
            return result;
        /* An emulator or a sandbox refuses before the kernel has looked at the access mode. */
        if ((sys(fcntl, fd, F_GETFL) & O_ACCMODE) ==
            (request->direction == IN ? O_WRONLY : O_RDONLY))
            return -EBADF;
        fetch_or(&entry->known, refuses);
    }
    return attempt_in_turn(fd, entry, request);
}

/* poll does not say how much a terminal will take, nor tell of a read that ends by VMIN and VTIME.
 */
static bool terminal_needs_helper(int fd, struct fd_entry *entry, enum direction direction)
{
    struct termios mode;
    if (is_nonblocking(fd, entry))
        return false;
    if (direction == OUT)
        return true;
    /* The settings that a master reports are its slave's. */
    return sys(ioctl, fd, TIOCGPTN, &(int){0}) && !sys(ioctl, fd, TCGETS, &mode) &&
           !(mode.c_lflag & ICANON) && mode.c_cc[VMIN] != 1;
}

long pipe_transfer(int fd, struct fd_entry *entry, struct request *request)
{
    enum direction direction = request->direction;
    const char *what = direction == IN ? "read" : "write";
    if (load_relaxed(&entry->kind) == KIND_TERMINAL &&
        terminal_needs_helper(fd, entry, direction)) {
        int count;
        struct sys_call call = request_call(request, fd, 0, &count);

        long result = helper_call(LANE_ENDLESS, what, &call, count);
        /* Output that fits now is no wait, so a cancelled task may still print. */
        if (direction == OUT && (result == -ECANCELED || result == -ETIMEDOUT)) {
            long written = call_nonblocking(fd, &call);
            return written == -EAGAIN ? result : written;
        }
        return result;
    }
    struct blocking blocking = blocking_begin(fd, entry, (enum fd_queue)direction);
    long result;
    do {
        result = attempt(blocking.use.fd, blocking.use.entry, request);
        while (result == -EAGAIN && !(result = blocking_wait(&blocking, direction, what, false)))
            result = attempt(blocking.use.fd, blocking.use.entry, request);
    } while (direction == OUT && result > 0 && request_advance(request, result));
    fd_use_end(&blocking.use);
    return request->done ? (long)request->done : result;
}
