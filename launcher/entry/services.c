/* What this library does for libcorun, in a process that has both. */
#include "core/wait.h"
#include "io/trial.h"
#include "launcher/entry/entry.h"
#include "launcher/entry/start.h"
#include "launcher/loop/drive.h"
#include "launcher/process/lifecycle.h"
#include "launcher/signal/signal.h"

#include <string.h>

/* Enters the runtime from the program's side. Returns false if the caller is a kernel thread. */
static bool thread_come_inside(void)
{
    bool outside = exchange(&entry_outside, false);
    if (outside)
        runtime_enter();
    return outside;
}

static int enrol(const struct thread_client *client)
{
    if (!thread_self)
        start_now();
    if (likely(thread_self && thread_client == client))
        return thread_self->id;
    if (!thread_come_inside())
        return 0;
    int id = thread_self->id;
    thread_client = client;
    thread_go_outside();
    return id;
}

/* In a process that has been dissolved, a thread that is in a call stays there. */
static void cancel(int id)
{
    if (!thread_come_inside())
        return;
    struct thread *thread = thread_lock(id);
    if (thread) {
        fetch_or(&thread->co->alerts, ALERT_CANCEL);
        thread_interrupt(thread);
    }
    thread_go_outside();
}

static void bind_caller(void)
{
    if (entry_outside)
        trap_with(ENTRY_BIND);
}

static bool call_for_task(const struct sys_call *call, int64_t patience, long *result)
{
    if (!thread_come_inside())
        return false;
    *result = call_under_timer(call, patience);
    thread_go_outside();
    return true;
}

/* Other carriers are running these threads, so each line is only a recent state. */
static size_t describe(co_info_t *infos, size_t room)
{
    if (!thread_come_inside())
        return 0;
    spin_take(&threads.lock);
    size_t count = threads.count;
    for (struct link *link = threads.all.first; link && room; link = link->next, room--, infos++) {
        const struct thread *thread = container_of(link, struct thread, link);
        const routine_t *co = thread->co;
        enum routine_state state = load_acquire(&co->state);
        bool is_parked = state == ROUTINE_PARKED;
        *infos = (co_info_t){
            .id = thread->id,
            .state = is_parked                  ? CO_BLOCKED
                     : state == ROUTINE_RUNNING ? CO_RUNNING
                                                : CO_RUNNABLE,
            .blocked_on = is_parked ? load_relaxed(&co->wait->what) : NULL,
            .fd = is_parked ? load_relaxed(&co->wait->fd) : -1,
            .switches = load_relaxed(&co->switches),
        };
        memcpy(infos->name, thread->name, sizeof thread->name);
    }
    spin_drop(&threads.lock);
    thread_go_outside();
    return count;
}

EXPORT const struct threads_library THREADS_LIBRARY_SYMBOL = {entry_gate,  enrol,         cancel,
                                                              bind_caller, call_for_task, describe};
