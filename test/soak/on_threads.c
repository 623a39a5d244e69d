#include "flows.h"

#include <err.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { STACK_SIZE = 256 << 10 };

static pthread_t thread_start(flow_fn fn, void *arg, int detach_state)
{
    pthread_t thread;
    pthread_attr_t attr;
    if (pthread_attr_init(&attr) || pthread_attr_setstacksize(&attr, STACK_SIZE) ||
        pthread_attr_setdetachstate(&attr, detach_state) ||
        pthread_create(&thread, &attr, fn, arg) || pthread_attr_destroy(&attr))
        errx(1, "cannot start a thread");
    return thread;
}

void flows_run(flow_fn first, int workers)
{
    (void)workers;
    first(NULL);
}

void flow_start(flow_fn fn, void *arg)
{
    thread_start(fn, arg, PTHREAD_CREATE_DETACHED);
}

void flow_run_and_cancel(flow_fn fn, void *arg, unsigned microseconds)
{
    pthread_t thread = thread_start(fn, arg, PTHREAD_CREATE_JOINABLE);
    usleep(microseconds);
    if (pthread_cancel(thread) || pthread_join(thread, NULL))
        errx(1, "cannot cancel a thread");
}

void flow_change_rights(void)
{
    if (prctl(PR_SET_KEEPCAPS, 1UL, 0UL, 0UL, 0UL) || usleep(1) || prctl(PR_GET_KEEPCAPS) != 1)
        errx(1, "a thread's change did not hold");
}
