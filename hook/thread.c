/* Waits that only libc can make, which a helper thread sits out: joins, and barriers that processes
 * share. */
#include "hook/thread.h"

#include "base/pool.h"
#include "core/reentry.h"
#include "hook/hook.h"
#include "io/helper.h"

#define JOIN_POLL MILLISECOND

struct thread_job {
    struct job job;
    pthread_barrier_t *barrier;
    pthread_t thread;
    clockid_t clock;
    bool timed;
    struct timespec until;
    void *value;
    int result;
};

static void thread_job_run(struct job *job)
{
    struct thread_job *self = (struct thread_job *)job;
    if (self->barrier)
        self->result = REAL(pthread_barrier_wait)(self->barrier);
    else if (self->timed)
        self->result =
            REAL(pthread_clockjoin_np)(self->thread, &self->value, self->clock, &self->until);
    else
        self->result = REAL(pthread_join)(self->thread, &self->value);
}

static void thread_job_free(struct job *job)
{
    pool_free(job, sizeof(struct thread_job));
}

/* Returns false if there was no helper. Neither call may fail, so cancellation does not apply. */
static bool thread_job_perform(struct thread_job *wanted, const char *what)
{
    struct thread_job *job = pool_alloc(sizeof *job);
    int error = ENOMEM;
    if (job) {
        *job = *wanted;
        job->job =
            (struct job){.lane = LANE_ENDLESS, .run = thread_job_run, .discard = thread_job_free};
        bool shielded = co_shield(true);
        error = job_run(&job->job, what, NULL);
        co_shield(shielded);
    }
    if (!error) {
        *wanted = *job;
        thread_job_free(&job->job);
    } else {
        wanted->result = error;
    }
    return error != ENOMEM && error != EAGAIN;
}

static int join(pthread_t thread, void **value, clockid_t clock, const struct timespec *until)
{
    int result =
        pthread_equal(thread, pthread_self()) ? EDEADLK : pthread_tryjoin_np(thread, value);
    if (result != EBUSY)
        return result;
    struct thread_job job = {.thread = thread, .clock = clock, .timed = until};
    if (until)
        job.until = *until;
    while (!thread_job_perform(&job, "pthread join")) {
        /* The thread may be waiting for one of our coroutines, so this must not block. */
        if ((result = pthread_tryjoin_np(thread, value)) != EBUSY)
            return result;
        if (until && deadline_passed(deadline_at(clock, until)))
            return ETIMEDOUT;
        bool shielded = co_shield(true);
        if (co_sleep(JOIN_POLL))
            yield_implicitly();
        co_shield(shielded);
    }
    if (value && !job.result)
        *value = job.value;
    return job.result;
}

EXPORT int pthread_join(pthread_t thread, void **value)
{
    return io_parks() ? join(thread, value, 0, NULL) : REAL(pthread_join)(thread, value);
}

EXPORT int pthread_clockjoin_np(pthread_t thread, void **value, clockid_t clock,
                                const struct timespec *until)
{
    return io_parks() ? join(thread, value, clock, until)
                      : REAL(pthread_clockjoin_np)(thread, value, clock, until);
}

EXPORT int pthread_timedjoin_np(pthread_t thread, void **value, const struct timespec *until)
{
    return io_parks() ? join(thread, value, CLOCK_REALTIME, until)
                      : REAL(pthread_timedjoin_np)(thread, value, until);
}

int shared_barrier_wait(pthread_barrier_t *barrier)
{
    struct thread_job job = {.barrier = barrier};
    return io_parks() && thread_job_perform(&job, "pthread barrier")
               ? job.result
               : REAL(pthread_barrier_wait)(barrier);
}
