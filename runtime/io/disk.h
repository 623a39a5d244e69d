/* When more calls wait for a disk than there are helpers, the disk thread makes them in batches,
 * through an io_uring. It starts on demand and leaves when idle.
 *
 * The ring has a thread of its own because the kernel interrupts a submitter as a signal would,
 * which would cut the program's own calls short, and cancels the requests of one that exits. */
#ifndef IO_DISK_H
#define IO_DISK_H

#include "io/helper.h"

#include <sys/uio.h>

/* This is a job that makes one system call. */
struct call_job {
    struct job job;
    struct sys_call call;
    long result;
    bool over_size_limit;
    struct iovec vector[]; /* The copy of the frames follows this. */
};

/* This is the `delegate` of a call_job in LANE_DISK. */
bool disk_take(struct job *job, bool helpers_are_busy);

/* Returns whether a result from the disk thread means that a helper must make the call after all.
 * After EFBIG, that is how the caller gets its SIGXFSZ. */
INLINE bool disk_gave_up(long result)
{
    return result == -EAGAIN || result == -EINTR || result == -ECANCELED || result == -EFBIG;
}

/* The child of a fork calls this. */
void disk_after_fork(void);

#endif
