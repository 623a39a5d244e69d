/* This file sends the running coroutine to the back of the run queue. */
#include "base/clock.h"
#include "core/env.h"
#include "core/loop.h"
#include "core/sched.h"

static NOINLINE void yield_slow(void)
{
    env_t *env = env_peek();
    if (!env)
        return;
    routine_t *co = env->current, *resumer = co->resumer;
    if (co->flags & ROUTINE_MAIN) {
        loop_gather(env, AT_ONCE);
        sched_ready(env, co);
        loop_run_for_main(env);
        return;
    }
    /* On a worker, the back of the queue is behind a task that has yet to start, too. */
    env->sched.source->admit(env);
    if (co->flags & ROUTINE_MOVABLE && !resumer) {
        /* Nobody may take it before it has switched out. */
        routine_set_state(co, ROUTINE_RUNNABLE);
        co->next = env->sched.deferred;
        env->sched.deferred = co;
        switch_to(env, co, env->sched.driver);
    } else {
        sched_ready(env, co);
        sched_switch(env, co, resumer);
    }
}

void co_sched_yield(void)
{
    env_t *env = env_peek();
    if (unlikely(!env || env->sched.source || !env->current->started)) {
        yield_slow();
        return;
    }
    routine_t *co = env->current, *resumer = co->resumer;
    sched_ready(env, co);
    sched_switch(env, co, resumer);
}
