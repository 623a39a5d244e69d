#include "core/reentry.h"

#include "base/sys.h"
#include "core/loop.h"
#include "core/wait.h"

NO_TSAN bool loader_is_ours(void)
{
    long thread = loader_is_busy() ? sys(gettid, 0) : -1;
    return load_relaxed(&interposer.loader_locks[0].__data.__owner) == thread ||
           load_relaxed(&interposer.loader_locks[1].__data.__owner) == thread;
}

bool may_switch(void)
{
    return !(loader_is_ours() && interposer.in_loader()) &&
           !(interposer.has_allocator && interposer.in_allocator());
}

int wait_holding_thread(env_t *env)
{
    routine_t *co = env->current, *resumer = co->resumer;
    /* The loop sleeps only while its run queue is empty. */
    struct run_queue aside = {NULL, &aside.first};
    co->wait->pins++;
    wait_mark_parked(env, co);
    for (;; loop_gather(env, NEVER)) {
        if (env->sched.runnable.first)
            queue_append(&aside, &env->sched.runnable);
        env->sched.runnable = (struct run_queue){NULL, &env->sched.runnable.first};
        if (co->state != ROUTINE_PARKED)
            break;
    }
    co->wait->pins--;
    /* The round is over, since the loop may have heard something that its driver must act on. */
    round_end(env);
    queue_remove(&aside, co);
    if (aside.first)
        queue_append(&env->sched.runnable, &aside);
    co->resumer = resumer;
    routine_set_state(co, ROUTINE_RUNNING);
    loop_hand_back(env);
    return co->ctx.result;
}

void yield_implicitly(void)
{
    if (!switch_in_doubt() || may_switch())
        co_sched_yield();
    else
        sys(sched_yield, 0);
}
