/* A call waits on a descriptor for as long as O_NONBLOCK and the socket's timeouts allow. */
#ifndef IO_BLOCKING_H
#define IO_BLOCKING_H

#include "co_epoll.h"
#include "fd/describe.h"

/* This is the state of one call's waits on one descriptor. */
struct blocking {
    struct fd_use use;
    int64_t deadline; /* It is -1 until the first wait. */
};

INLINE struct blocking blocking_begin(int fd, struct fd_entry *entry, enum fd_queue queue)
{
    return (struct blocking){fd_use_begin(fd, entry, queue), -1};
}

#define UNSIGNALLED_WAIT (2 * MILLISECOND)
bool blocking_start(struct blocking *blocking, enum direction direction);
long blocking_failure(const struct blocking *blocking, int error, bool cut_short);

/* Waits after a try has given EAGAIN. Returns 0 to try again, or the call's result: -EAGAIN if the
 * descriptor does not block or its timeout has passed. With `unsignalled`, no event will come, so
 * it waits briefly. */
INLINE long blocking_wait(struct blocking *blocking, enum direction direction, const char *what,
                          bool unsignalled)
{
    if (blocking->deadline < 0 && !blocking_start(blocking, direction))
        return -EAGAIN;
    int64_t until = unlikely(unsignalled) ? clock_now() + UNSIGNALLED_WAIT : NEVER;
    int error = fd_wait(&blocking->use, direction == IN ? POLLIN : POLLOUT, what,
                        min_of(until, blocking->deadline));
    return likely(!error) ? 0 : blocking_failure(blocking, error, until < blocking->deadline);
}

/* Returns the result for a wait's error, in a call that has no timeout of its own running. */
INLINE long result_of_wait(int error)
{
    return error == EINTR ? -ERESTART : -error;
}

/* Converts the result of a call that is never restarted after a handler, such as a sleep. */
INLINE long unrestarted(long result)
{
    return result == -ERESTART ? -EINTR : result;
}

#endif
