/* The loop works in rounds. A round gathers what has become runnable, and then runs coroutines
 * until there are none or its budget of switches is spent. */
#ifndef CORE_LOOP_H
#define CORE_LOOP_H

#include "core/routine.h"

/* A poller reports ready descriptors. fd/ adds one to a loop at its first wait for a descriptor.
 * Until then the loop sleeps on a futex and holds no descriptor. */
struct poller {
    /* Wakes the waiters of ready descriptors; sleeps for one until `until` or a nudge. */
    void (*poll)(env_t *env, int64_t until);
    /* Does the poller's own work, when the clock reaches `due` or after REQUEST_RECHECK. */
    void (*tend)(env_t *env, int64_t now, bool recheck);
    int64_t due;
    void (*end)(env_t *env);
    /* Makes the poller's descriptor readable at `until`. Returns false if it cannot. */
    bool (*set_alarm)(env_t *env, int64_t until);
};

/* Starts a round. If nothing is runnable it first sleeps, until `until` at the latest. */
void loop_gather(env_t *env, int64_t until);
/* Runs coroutines for what is left of the round, or until the main coroutine's wait is over. */
void loop_dispatch(env_t *env);

/* A caller of the two above calls these before and after. */
void loop_enter(env_t *env);
void loop_exit(env_t *env);

/* Completes what tasks left to the driver when they switched out: a move, or their end. */
void loop_collect_deferred(env_t *env);

/* Does the work of co_eventloop. */
void loop_run(env_t *env, pfn_co_eventloop_t callback, void *arg);

/* An embedded loop sleeps in another event loop of its thread, which watches the poller's
 * descriptor. It counts as asleep whenever the main coroutine runs outside it, so a nudge makes
 * that descriptor readable. The poller must be open. */
void loop_embed(env_t *env);
/* Does the work of co_eventloop_step. */
void loop_step(env_t *env);
/* If the loop is embedded and the main coroutine is running outside it, puts it to sleep. */
void loop_hand_back(env_t *env);

/* Runs the loop until the main coroutine's turn comes, and returns its wait's result. */
int loop_run_for_main(env_t *env);

/* The child of a fork calls this if it has left the driver's caller behind. When the driver next
 * runs, it runs the loop until no coroutine is left, and then exits the process. */
void loop_take_over(env_t *env);

/* Reads the inbox for the last time, and closes the poller. */
void loop_end(env_t *env);

/* The thread is about to sleep outside the loop, which would otherwise trim its caches. */
void loop_rest(env_t *env);

#endif
