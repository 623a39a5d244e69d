#include "hook/shared_barrier.h"

#include "hook/hook.h"
#include "hook/layout.h"
#include "hook/proxy.h"

#include <linux/futex.h>

/* Passes the barrier by libc's protocol, but polls where libc would block. The counters grow until
 * `limit`, and the caller that leaves last then clears them. pthread_barrier_destroy waits for
 * that.
 */
static int barrier_poll(struct libc_barrier *self)
{
    uint32_t count = self->count, limit = INT32_MAX - INT32_MAX % count, before;
    do {
        while ((before = load_ordered(&self->arrived)) >= limit)
            proxy_pause();
    } while (!compare_swap(&self->arrived, &before, before + 1));
    uint32_t place = before + 1;
    bool is_last = place % count == 0;
    for (uint32_t released; (released = load_ordered(&self->released)) < place;) {
        if (!is_last)
            proxy_pause();
        else if (compare_swap(&self->released, &released, place))
            sys(futex, &self->released, FUTEX_WAKE, INT32_MAX);
    }
    if (fetch_add(&self->departed, 1) + 1 == limit) {
        store_ordered(&self->released, 0);
        store_ordered(&self->departed, 0);
        store_ordered(&self->arrived, 0);
        sys(futex, &self->arrived, FUTEX_WAKE, INT32_MAX);
    }
    return is_last ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
}

struct barrier_job {
    struct job job;
    pthread_barrier_t *barrier;
    int result;
};

static void barrier_run(struct job *job)
{
    struct barrier_job *self = (struct barrier_job *)job;
    self->result = REAL(pthread_barrier_wait)(self->barrier);
}

int shared_barrier_wait(pthread_barrier_t *barrier)
{
    struct barrier_job job = {{.run = barrier_run}, .barrier = barrier};
    int error = proxy_run(&job.job, sizeof job, "pthread barrier");
    if (error != EAGAIN)
        return error ? error : job.result;
    return layout.barrier_is_known ? barrier_poll((struct libc_barrier *)barrier)
                                   : REAL(pthread_barrier_wait)(barrier);
}
