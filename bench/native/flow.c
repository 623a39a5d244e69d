#include "bench/blocking/flow.h"

#include "bench/harness.h"

#include <pthread.h>

void flow_start(flow_t *flow, void *(*fn)(void *), void *arg)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, fn, arg) == 0);
    if (flow)
        *flow = thread;
    else
        REQUIRE(pthread_detach(thread) == 0);
}

void flow_join(flow_t flow)
{
    REQUIRE(pthread_join(flow, NULL) == 0);
}

void flow_disable_hooks(void)
{
}
