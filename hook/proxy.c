#include "hook/proxy.h"

#include "base/pool.h"
#include "core/wait.h"

#include <string.h>

/* The helper works on a copy, since the coroutine may be released before the call returns. */
struct copy {
    size_t size;
    struct job job;
};

static void copy_free(struct job *job)
{
    struct copy *copy = container_of(job, struct copy, job);
    pool_free(copy, offsetof(struct copy, job) + copy->size);
}

int proxy_run(struct job *job, size_t size, const char *what)
{
    struct copy *copy = pool_alloc(offsetof(struct copy, job) + size);
    if (!copy)
        return EAGAIN;
    job->lane = LANE_ENDLESS;
    job->discard = copy_free;
    copy->size = size;
    void *bytes = (char *)copy + offsetof(struct copy, job);
    memcpy(bytes, job, size);
    bool shielded = co_shield(true);
    int error = job_run(&copy->job, what, NULL);
    co_shield(shielded);
    if (error)
        return error == ENOMEM ? EAGAIN : error;
    memcpy(job, bytes, size);
    copy_free(&copy->job);
    return 0;
}

void proxy_pause(void)
{
    bool shielded = co_shield(true);
    if (co_sleep(MILLISECOND))
        yield_implicitly();
    co_shield(shielded);
}
