/* What this library does for libcorun, in a process that has both. */
#include "io/trial.h"
#include "launcher/entry/entry.h"
#include "launcher/entry/start.h"
#include "launcher/loop/drive.h"
#include "launcher/process/lifecycle.h"
#include "launcher/signal/signal.h"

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

EXPORT const struct threads_library THREADS_LIBRARY_SYMBOL = {entry_gate, enrol, cancel,
                                                              bind_caller, call_for_task};
