#include "bench/blocking/flow.h"

#include "bench/harness.h"
#include "co_routine.h"

void flow_start(flow_t *flow, void *(*fn)(void *), void *arg)
{
    REQUIRE(co_spawn(flow, NULL, fn, arg) == 0);
}

void flow_join(flow_t flow)
{
    REQUIRE(co_join(flow, NULL) == 0);
}

void flow_disable_hooks(void)
{
    co_disable_hook_sys();
}
