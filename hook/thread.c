/* Joins and barriers, which a helper thread sits out; and C11's names for the pthread calls. */
#include "base/pool.h"
#include "hook/hook.h"
#include "io/helper.h"

#include <threads.h>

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

/* Neither call may fail, so cancellation does not apply; and without a helper the thread blocks. */
static void thread_job_perform(struct thread_job *wanted, const char *what)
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
    } else if (error == ENOMEM || error == EAGAIN) {
        thread_job_run(&wanted->job);
    } else {
        wanted->result = error;
    }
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
    thread_job_perform(&job, "pthread join");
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

EXPORT int pthread_barrier_wait(pthread_barrier_t *barrier)
{
    if (!io_parks())
        return REAL(pthread_barrier_wait)(barrier);
    struct thread_job job = {.barrier = barrier};
    thread_job_perform(&job, "pthread barrier");
    return job.result;
}

static int c11_result(int error)
{
    return !error               ? thrd_success
           : error == EBUSY     ? thrd_busy
           : error == ETIMEDOUT ? thrd_timedout
                                : thrd_error;
}

/* glibc's C11 objects are its pthread ones, but its functions call each other unseen. */
#define HOOK_C11(name, parameters, call)                                                           \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        return c11_result(call);                                                                   \
    }

HOOK_C11(mtx_lock, (mtx_t * mutex), pthread_mutex_lock((void *)mutex))
HOOK_C11(mtx_trylock, (mtx_t * mutex), pthread_mutex_trylock((void *)mutex))
HOOK_C11(mtx_timedlock, (mtx_t * mutex, const struct timespec *until),
         pthread_mutex_timedlock((void *)mutex, until))
HOOK_C11(mtx_unlock, (mtx_t * mutex), pthread_mutex_unlock((void *)mutex))
HOOK_C11(cnd_signal, (cnd_t * cond), pthread_cond_signal((void *)cond))
HOOK_C11(cnd_broadcast, (cnd_t * cond), pthread_cond_broadcast((void *)cond))
HOOK_C11(cnd_wait, (cnd_t * cond, mtx_t *mutex), pthread_cond_wait((void *)cond, (void *)mutex))
HOOK_C11(cnd_timedwait, (cnd_t * cond, mtx_t *mutex, const struct timespec *until),
         pthread_cond_timedwait((void *)cond, (void *)mutex, until))

EXPORT int thrd_join(thrd_t thread, int *result)
{
    void *value;
    int error = pthread_join(thread, &value);
    if (!error && result)
        *result = (int)(intptr_t)value;
    return c11_result(error);
}

EXPORT void call_once(once_flag *once, void (*function)(void))
{
    pthread_once((pthread_once_t *)once, function);
}
