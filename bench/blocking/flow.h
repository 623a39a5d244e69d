/* The cases in this folder are plain blocking code. A flow runs some of it: as a task in the
 * programs that link libcorun (ours/flow.c), and as a thread in the one that does not
 * (native/flow.c). */
#ifndef BENCH_FLOW_H
#define BENCH_FLOW_H

#include <stdint.h>

typedef uint64_t flow_t;

/* `flow` == NULL detaches it. */
void flow_start(flow_t *flow, void *(*fn)(void *), void *arg);
void flow_join(flow_t flow);

/* Turns the running flow's hooks off, if it has any. */
void flow_disable_hooks(void);

static inline void flow_run(void *(*fn)(void *), void *arg)
{
    flow_t flow;
    flow_start(&flow, fn, arg);
    flow_join(flow);
}

#endif
