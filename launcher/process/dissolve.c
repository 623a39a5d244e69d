#include "launcher/process/dissolve.h"

#include "base/clock.h"
#include "base/kthread.h"
#include "core/env.h"
#include "fd/fd.h"
#include "launcher/loop/bind.h"
#include "launcher/loop/drive.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/boundary.h"

/* A thread that ends while the others wait for it wakes nobody. */
#define RECOUNT_INTERVAL (200 * MICROSECOND)

static THREAD_LOCAL struct thread *dissolved_self;
/* The thread's next call is one that corun could not follow. */
static THREAD_LOCAL bool is_cause;

static const char *first_reason;
static struct {
    uint32_t arrived, generation;
    uint32_t leaving; /* So many threads have yet to call dissolve_leave. */
} barrier;

struct thread *dissolved_thread(void)
{
    /* In the child of a fork, libc has learnt the real id. */
    struct thread *self = dissolved_self;
    bool forked = self && self->id_word && !self->id_lent && *self->id_word != (uint32_t)self->id;
    return forked ? NULL : self;
}

void dissolve_after_fork(void)
{
    barrier = (typeof(barrier)){};
    first_reason = NULL;
    is_cause = false;
}

void dissolved_thread_end(void)
{
    dissolved_self = NULL;
}

/* Returns the thread at the front of the list, having moved it to the back. So threads.count calls
 * meet every thread, even if some end meanwhile. The caller holds threads.lock. */
static struct thread *thread_next(void)
{
    struct link *link = threads.all.first;
    list_remove(&threads.all, link);
    list_push(&threads.all, link);
    return container_of(link, struct thread, link);
}

long dissolve_begin(const char *reason)
{
    for (;;) {
        /* Once dissolving is due, turning the list would make summon_all miss a thread. */
        spin_take(&threads.lock);
        int id = dissolve_is_due() ? 0 : thread_next()->id;
        spin_drop(&threads.lock);
        if (!id)
            break;
        if (reason)
            store_ordered(&first_reason, reason);
        if (thread_bind(id, BIND_RIGHTS) == -EAGAIN) {
            store_ordered(&first_reason, NULL);
            return -ENOMEM;
        }
    }
    if (reason)
        store_ordered(&first_reason, reason);
    is_cause = true;
    spin_take(&threads.lock);
    thread_summon(thread_self);
    return -ENTRY_RESTART_ALWAYS;
}

/* Waits until every thread has called this. The first to come is told so, and lets the others go by
 * calling barrier_open. */
static bool barrier_wait(void (*on_first)(void))
{
    uint32_t generation = load_ordered(&barrier.generation);
    if (fetch_add(&barrier.arrived, 1)) {
        kthread_wake(&barrier.arrived);
        while (load_ordered(&barrier.generation) == generation)
            kthread_sleep(&barrier.generation, generation, NEVER);
        return false;
    }
    if (on_first)
        on_first();
    for (uint32_t arrived;
         (arrived = load_ordered(&barrier.arrived)) < load_ordered(&threads.count);)
        kthread_sleep(&barrier.arrived, arrived, deadline_after(RECOUNT_INTERVAL));
    store_ordered(&barrier.arrived, 0);
    return true;
}

static void barrier_open(void)
{
    fetch_add(&barrier.generation, 1);
    kthread_wake(&barrier.generation);
}

static void summon_all(void)
{
    for (size_t left = load_ordered(&threads.count); left; left--) {
        spin_take(&threads.lock);
        thread_summon(thread_next());
    }
}

void dissolve_join(void (*finish)(const char *reason))
{
    struct thread *self = thread_self;
    if (barrier_wait(summon_all)) {
        loops_stop();
        carriers_await_count(threads.count);
        barrier_open();
    }
    signals_close();
    carrier_catch_calls(false);
    mask_replace(~(signal_set)0, NULL);
    if (barrier_wait(NULL)) {
        actions_hand_back(false);
        fd_table_abandon();
        env_host = NULL;
        barrier_open();
    }
    /* Only now does nobody send a poke any more, and none may be left for libc's handler. */
    signal_set poke = SIGNAL_BIT(SIGNAL_POKE);
    while (sys(rt_sigtimedwait, &poke, NULL, &(struct timespec){0}, sizeof poke) > 0)
        continue;
    signals_hand_back();
    sys(sigaltstack, &self->alternate_stack, NULL);
    sys(set_tid_address, self->clear_id);
    dissolved_self = self == threads.leader ? NULL : self;
    thread_self = NULL;
    entry_attention = 0;
    /* A thread that went on now could install a sandbox that forbids the others' calls above. */
    if (barrier_wait(NULL)) {
        store_ordered(&barrier.leaving, threads.count);
        finish(exchange(&first_reason, NULL));
        barrier_open();
    }
    env_of_thread = NULL;
    if (thread_client)
        thread_client->on_release();
}

void dissolve_leave(void)
{
    fetch_add(&barrier.leaving, -1);
    for (unsigned tries = 0; is_cause && load_ordered(&barrier.leaving);)
        spin_pause(&tries);
    is_cause = false;
}
