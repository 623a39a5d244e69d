/* These hooks join a thread. Only libc can wait for a thread's end, so a helper thread makes the
 * call. */
#include "hook/hook.h"
#include "hook/proxy.h"

struct join_job {
    struct job job;
    pthread_t thread;
    clockid_t clock;
    bool timed;
    struct timespec until;
    void *value;
    int result;
};

static void join_run(struct job *job)
{
    struct join_job *self = (struct join_job *)job;
    self->result = self->timed ? REAL(pthread_clockjoin_np)(self->thread, &self->value, self->clock,
                                                            &self->until)
                               : REAL(pthread_join)(self->thread, &self->value);
}

static int join(pthread_t thread, void **value, clockid_t clock, const struct timespec *until)
{
    if (pthread_equal(thread, pthread_self()))
        return EDEADLK;
    struct join_job job = {{.run = join_run}, .thread = thread, .clock = clock, .timed = until};
    if (until)
        job.until = *until;
    int result;
    /* Without a helper this polls, since the thread may be waiting for one of our coroutines. */
    for (; (result = pthread_tryjoin_np(thread, value)) == EBUSY; proxy_pause()) {
        int error = proxy_run(&job.job, sizeof job, "pthread join");
        if (!error && !job.result && value)
            *value = job.value;
        if (error != EAGAIN)
            return error ? error : job.result;
        if (until && deadline_passed(deadline_at(clock, until)))
            return ETIMEDOUT;
    }
    return result;
}

EXPORT int pthread_join(pthread_t thread, void **value)
{
    return io_parks() ? join(thread, value, CLOCK_REALTIME, NULL)
                      : REAL(pthread_join)(thread, value);
}

EXPORT int pthread_clockjoin_np(pthread_t thread, void **value, clockid_t clock,
                                const struct timespec *until)
{
    return (io_parks() ? join : REAL(pthread_clockjoin_np))(thread, value, clock, until);
}

EXPORT int pthread_timedjoin_np(pthread_t thread, void **value, const struct timespec *until)
{
    return io_parks() ? join(thread, value, CLOCK_REALTIME, until)
                      : REAL(pthread_timedjoin_np)(thread, value, until);
}
