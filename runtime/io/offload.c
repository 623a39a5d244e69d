/* A job runs either a user's function or a system call. */
#include "base/annotate.h"
#include "core/share.h"
#include "core/wait.h"
#include "io/blocking.h"
#include "io/disk.h"
#include "io/io.h"

#include <sys/uio.h>

struct function_job {
    struct job job;
    void *(*fn)(void *);
    void *value;
};

static void function_run(struct job *job)
{
    struct function_job *self = (struct function_job *)job;
    self->value = self->fn(self->value);
}

int co_offload(void *(*fn)(void *), void *arg, void **result)
{
    if (!fn)
        return EINVAL;
    env_t *env = env_get();
    if (env && routine_stack_hides(env->current, arg))
        return EFAULT;
    struct function_job *job = env ? wait_scratch(env->current, sizeof *job) : NULL;
    if (!job)
        return ENOMEM;
    *job = (struct function_job){{.lane = LANE_USER, .run = function_run}, fn, arg};
    int error = job_run(&job->job, "helper thread", NULL);
    if (!error && result)
        *result = job->value;
    return error;
}

static void call_run(struct job *job)
{
    struct call_job *self = (struct call_job *)job;
    do
        self->result = sys_gate_unless(&self->call, &job->stop);
    while ((self->result == -ERESTART || self->result == -EINTR) && !load_ordered(&job->stop));
    /* The kernel has aimed the signal at this thread, which blocks it. It is the caller's. */
    signal_set limit = SIGNAL_BIT(SIGXFSZ);
    self->over_size_limit = self->result == -EFBIG && sys(rt_sigtimedwait, &limit, NULL,
                                                          &(struct timespec){0}, sizeof limit) > 0;
}

static long call_perform(struct call_job *job, const char *what)
{
    int interrupted = 0;
    int error = job_run(&job->job, what, &interrupted);
    if (!error && job->job.delegate && disk_gave_up(job->result)) {
        job->job.delegate = NULL;
        error = job_run(&job->job, what, &interrupted);
    }
    /* With no thread to be had, it is better to stall the others than to fail. */
    if (error == EAGAIN)
        return job->job.lane == LANE_ENDLESS ? -ENOMEM : sys_make(&job->call);
    if (!error && job->over_size_limit) {
        siginfo_t info = {.si_signo = SIGXFSZ, .si_code = SI_USER};
        info.si_pid = (pid_t)sys(getpid, 0);
        sys(rt_tgsigqueueinfo, info.si_pid, sys(gettid, 0), SIGXFSZ, &info);
    }
    if (!error && job->result != -ERESTART && job->result != -EINTR)
        return job->result;
    if (!error && interrupted == EINTR)
        return job->result;
    return result_of_wait(error ? error : interrupted);
}

/* The helper works on a copy of the callers' frames, which goes back afterwards. They cannot change
 * meanwhile, so nothing need be known about what the call reads and writes. */
NOINLINE long helper_call(enum lane lane, const char *what, const struct sys_call *call,
                          int vector_count)
{
    if (calls_may_block())
        return env_host->call(call, true);
    routine_t *co = routine_peek();
    char *frames = (char *)round_up((uintptr_t)__builtin_dwarf_cfa(), 16);
    size_t size = co->flags & ROUTINE_SHARED ? (char *)routine_stack(co) - frames : 0;
    size_t vector_size = size ? vector_count * sizeof(struct iovec) : 0;
    struct call_job *job = wait_scratch(co, sizeof *job + vector_size + annotate_saved_size(size));
    if (!job)
        return -ENOMEM;
    job->job = (struct job){.lane = lane, .run = call_run};
    if (lane == LANE_DISK) {
        job->job.lane = LANE_FILE;
        job->job.delegate = disk_take;
    }
    job->over_size_limit = false;
    job->call = *call;
    if (!size)
        return call_perform(job, what);

    char *copy = (char *)job->vector + vector_size;
    annotate_frames_save(copy, frames, size);
    for (size_t i = 0; i < count_of(call->arg); i++)
        if ((uintptr_t)call->arg[i] - (uintptr_t)frames < size)
            job->call.arg[i] = (long)(copy + ((char *)call->arg[i] - frames));
    for (int i = 0; i < vector_count; i++) {
        struct iovec *part = &job->vector[i];
        *part = ((const struct iovec *)call->arg[1])[i];
        if ((uintptr_t)part->iov_base - (uintptr_t)frames < size)
            part->iov_base = copy + ((char *)part->iov_base - frames);
        job->call.arg[1] = (long)job->vector;
    }
    long result = call_perform(job, what);
    annotate_frames_restore(frames, copy, size);
    return result;
}
