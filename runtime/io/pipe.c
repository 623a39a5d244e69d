/* This file reads and writes pipes, terminals, and descriptors such as eventfd. */
#include "io/helper.h"
#include "io/io.h"
#include "io/nowait.h"
#include "io/request.h"
#include "io/ring_try.h"
#include "io/trial.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

/* Returns true for an eventfd, timerfd or signalfd. */
static bool has_no_type(int fd)
{
    struct stat status;
    const struct fd_facts *facts = &fd_find(fd)->facts;
    return load_relaxed(&facts->is_counter) ||
           (!load_relaxed(&facts->is_fifo) && !HOST_BRIEFLY(sys(fstat, fd, &status)) &&
            !(status.st_mode & S_IFMT));
}

/* Cuts a write down to what a pipe that poll calls writable surely has room for. */
static struct sys_call write_what_fits(int fd, struct sys_call call)
{
    const struct iovec *parts = (const struct iovec *)call.arg[1];
    if (call.arg[2] == 1 && parts->iov_len <= PIPE_BUF)
        return call;
    long room = sys(fcntl, fd, F_GETPIPE_SZ), fitting = 0;
    if (room < 0)
        return call;
    int queued = 1;
    sys(ioctl, fd, FIONREAD, &queued);
    size_t size = 0, limit = queued ? PIPE_BUF : room;
    while (fitting < call.arg[2] && parts[fitting].iov_len <= limit - size)
        size += parts[fitting++].iov_len;
    if (fitting == call.arg[2])
        return call;
    return size ? SYS_CALL(writev, fd, parts, fitting)
                : SYS_CALL(write, fd, parts[fitting].iov_base, limit);
}

/* Makes a call that poll has allowed. */
static long call_polled(int fd, enum direction direction, struct sys_call call, int64_t patience)
{
    const struct iovec *parts = (const struct iovec *)call.arg[1];
    /* For an eventfd, poll promises room for 1; and no rival can use up 2^64 of those. */
    uint64_t one = 1;
    if (direction == OUT && call.arg[2] == 1 && parts->iov_len == sizeof one && has_no_type(fd) &&
        !memcmp(parts->iov_base, &one, sizeof one))
        return sys_make(&call);
    if (direction == OUT)
        call = write_what_fits(fd, call);
    return call_briefly(&call, call.number == SYS_write ? 0 : (int)call.arg[2], patience);
}

/* Returns -EAGAIN if the call would block. */
static long vector_on_trial(const struct sys_call *call)
{
    long result = call_on_trial(call, (int)call->arg[2]);
    return result == -ERESTART ? -EAGAIN : result;
}

/* Tries the call in the cases where poll says no although the call would not wait. */
static long call_despite_poll(int fd, struct fd_entry *entry, enum direction direction,
                              const struct sys_call *call)
{
    const struct iovec *parts = (const struct iovec *)call->arg[1];
    size_t size = 0;
    for (long i = 0; i < call->arg[2] && size < sys_page_size(); i++)
        size += parts[i].iov_len;
    /* eventfd and its kin refuse a buffer that cannot hold a record, and do not wait first. */
    if (direction == IN && size < sizeof(uint64_t) && has_no_type(fd))
        return vector_on_trial(call);
    /* Some of the kernel's files use poll for other news, and can be read at any time. */
    if (kind_of(entry) == KIND_EVENT_FILE)
        return vector_on_trial(call);
    /* A FIFO that has never had a writer is at its end; a full pipe's last page may have room. */
    bool doubtful =
        direction == IN ? !load_relaxed(&entry->facts.has_had_writer) : size < sys_page_size();
    long result = doubtful && sys(fcntl, fd, F_GETPIPE_SZ) > 0 ? vector_on_trial(call) : -EAGAIN;
    if (direction == IN && doubtful && result)
        store_relaxed(&entry->facts.has_had_writer, true);
    return result;
}

/* With SIGTTIN blocked, a read from the background fails where it should stop the process. A read
 * of nothing does just that part. */
static long job_control(int fd)
{
    return sys(read, fd, &(char){0}, 0);
}

/* Another thread or process may get in between poll and the call, which then blocks until it is
 * broken off. A device that poll always calls ready is left to a helper in the end. */
static long attempt_polled(int fd, struct fd_entry *entry, enum direction direction,
                           struct sys_call call)
{
    bool may_stop = kind_of(entry) == KIND_TERMINAL;
    int64_t patience = load_relaxed(&entry->facts.is_contested) ? SHORT_PATIENCE : FIRST_PATIENCE;
    for (; events_now(fd, direction == IN ? POLLIN : POLLOUT); patience *= 2) {
        if (patience > MOST_PATIENCE)
            return helper_call(LANE_ENDLESS, "device", &call, (int)call.arg[2]);
        if (calls_may_block())
            return call_polled(fd, direction, call, FIRST_PATIENCE);
        long result = call_polled(fd, direction, call, patience);
        if (result == -ERESTART)
            store_relaxed(&entry->facts.is_contested, true);
        if (result == -EIO && may_stop && !(result = job_control(fd)))
            may_stop = false;
        else if (result != -ERESTART)
            return result;
    }
    return call_despite_poll(fd, entry, direction, &call);
}

static long attempt_without_flag(int fd, struct fd_entry *entry, const struct request *request)
{
    int count;
    struct sys_call call = request_call(request, fd, 0, &count);
    enum direction direction = request->direction;
    bool is_fifo = load_relaxed(&entry->facts.is_fifo);
    /* What follows suits a FIFO in either mode, so an old answer will do until the call waits. */
    if (!(is_fifo && load_relaxed(&entry->facts.mode) == MODE_BLOCKING) &&
        is_nonblocking(fd, entry))
        return host_make(&call);
    if (!is_fifo || request->flags || !ring_may_try())
        return attempt_polled(fd, entry, direction, call);
    short wanted = direction == IN ? POLLIN : POLLOUT, events = events_now(fd, wanted);
    if (!events)
        return call_despite_poll(fd, entry, direction, &call);
    /* The kernel would start a thread of its own for a pipe whose other end is closed. */
    long result = events == wanted ? ring_try(&call) : NO_RING;
    return result == NO_RING || result == -EAGAIN ? attempt_polled(fd, entry, direction, call)
                                                  : result;
}

static long attempt(int fd, struct fd_entry *entry, const struct request *request)
{
    bool *refuses = &entry->facts.refuses_nowait[request->direction];
    if (!load_relaxed(refuses)) {
        int count;
        struct sys_call call = request_call(request, fd, RWF_NOWAIT, &count);
        long result = nowait_is_checked() ? HOST_BRIEFLY(sys_make(&call)) : -EOPNOTSUPP;
        /* ENOSYS is qemu-user's answer. */
        if (result != -EOPNOTSUPP && result != -ENOSYS)
            return result;
        /* An emulator or a sandbox refuses before the kernel has looked at the access mode. */
        if ((sys(fcntl, fd, F_GETFL) & O_ACCMODE) ==
            (request->direction == IN ? O_WRONLY : O_RDONLY))
            return -EBADF;
        store_relaxed(&entry->facts.is_fifo, sys(fcntl, fd, F_GETPIPE_SZ) > 0);
        store_relaxed(refuses, true);
    }
    return attempt_without_flag(fd, entry, request);
}

/* poll does not say how much a terminal will take, nor tell of a read that ends by VMIN and VTIME.
 */
static bool terminal_needs_helper(int fd, struct fd_entry *entry, enum direction direction)
{
    struct termios mode;
    /* The settings that a master reports are its slave's. */
    bool defies_poll =
        direction == OUT || (!sys(ioctl, fd, TCGETS, &mode) && !(mode.c_lflag & ICANON) &&
                             mode.c_cc[VMIN] != 1 && sys(ioctl, fd, TIOCGPTN, &(int){0}));
    return defies_poll && !is_nonblocking(fd, entry);
}

long pipe_transfer(int fd, struct fd_entry *entry, struct request *request)
{
    enum direction direction = request->direction;
    const char *what = direction == IN ? "read" : "write";
    bool is_terminal = kind_of(entry) == KIND_TERMINAL;
    /* Most output fits, and then the loop need not be handed on. */
    if (is_terminal && direction == OUT && calls_may_block() && events_now(fd, POLLOUT))
        return plain_transfer(fd, request);
    if (is_terminal && terminal_needs_helper(fd, entry, direction)) {
        int count;
        struct sys_call call = request_call(request, fd, 0, &count);
        long result = helper_call(LANE_ENDLESS, what, &call, count);
        /* Output that fits now is no wait, so a cancelled task may still print. */
        if (direction == OUT && (result == -ECANCELED || result == -ETIMEDOUT)) {
            long written =
                events_now(fd, POLLOUT) ? call_briefly(&call, count, FIRST_PATIENCE) : -ERESTART;
            return written == -ERESTART ? result : written;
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
