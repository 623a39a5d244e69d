/* Helper threads make the calls that cannot be polled. They start on demand and leave when idle. */
#ifndef IO_HELPER_H
#define IO_HELPER_H

#include "base/list.h"
#include "base/sys.h"
#include "core/routine.h"

/* Each lane has its own limit on threads, so that one kind of work cannot hold up another. The
 * limits of the first two grow when their jobs are slow. */
enum lane {
    LANE_FILE,
    LANE_LOOKUP,
    LANE_USER,
    LANE_ENDLESS, /* These waits may never end, so the thread can be interrupted. */
    LANES,
    /* For helper_call, this is LANE_FILE with a call that io/disk.h may take. */
    LANE_DISK,
};

/* A lane's limit starts at this. */
enum { FEW_THREADS = 8 };

/* A job must not be on a shared stack, nor point into one. */
struct job {
    enum lane lane;
    void (*run)(struct job *job);
    /* If this is set, the coroutine may leave while `run` goes on, and this frees the job
     * afterwards. */
    void (*discard)(struct job *job);
    /* If this is set, it is offered the job first, with no lock held. After true, it may use
     * `link`, and must see that the job gets to jobs_conclude. */
    bool (*delegate)(struct job *job, bool helpers_are_busy);

    /* The rest belongs to helper.c, and the pool's lock guards it. */
    struct link link;
    enum { JOB_QUEUED, JOB_RUNNING, JOB_DONE, JOB_DISOWNED, JOB_LOST } state;
    int stop; /* In LANE_ENDLESS, `run` passes this to sys_gate_unless. */
    bool interrupted, may_grow_lane;
    routine_t *parked;
    struct helper *helper;
};

/* Runs the job on a helper and parks until it is done. Returns 0 if it ran to its end, with
 * *interrupted (unless NULL) set to the wait's error if that set `stop`. Otherwise returns a wait's
 * error, or EAGAIN if no thread could be started; a job with `discard` has then been given to it.
 * Where the caller may not switch, the job runs on the caller's thread. */
int job_run(struct job *job, const char *what, int *interrupted);

/* Ends the delegated jobs on a list, and wakes their coroutines. */
void jobs_conclude(struct list *done);

/* Makes a system call on a helper. Its arguments may point into the caller's shared stack; so may
 * the `vector_count` iovecs that its second argument points to. Returns its result or -errno. */
long helper_call(enum lane lane, const char *what, const struct sys_call *call, int vector_count);

/* The child of a fork calls this. Jobs in flight stay with the parent, and fail here with EINTR. */
void helper_after_fork(env_t *survivor);

#endif
