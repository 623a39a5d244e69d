#include "launcher/loop/bind.h"

#include "core/env.h"
#include "launcher/loop/drive.h"
#include "launcher/loop/monitor.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/boundary.h"

struct carrier *carrier_reserve(void)
{
    struct carrier *carrier = carrier_new();
    if (!carrier)
        return NULL;
    carrier->bound = carrier->reserved = true;
    return carrier_start(carrier, carrier_drive) ? carrier : NULL;
}

void carrier_release(struct carrier *carrier)
{
    env_t *env = carrier->env;
    store_release(&carrier->reserved, false);
    env_request(env, REQUEST_LOOK);
}

/* The monitor runs this, so that the carrier has the rights of a thread that is not bound. */
static long reserve_for_thread(void *unused)
{
    (void)unused;
    return (long)carrier_reserve();
}

/* The monitor runs this. The main thread needs the kernel thread that has the process's id. */
static long reserve_for_leader(void *unused)
{
    (void)unused;
    struct carrier *first = carrier_first;
    if (first->bound)
        return (long)first;
    struct carrier *successor = carrier_new();
    if (!successor)
        return 0;
    store_ordered(&carrier_monitor, successor);
    if (!carrier_start(successor, monitor_run)) {
        store_ordered(&carrier_monitor, first);
        return 0;
    }
    first->bound = first->reserved = first->mask_stale = true;
    return (long)first;
}

static struct carrier *reserve_for(int id)
{
    /* Such a carrier has the monitor's rights, and its loop would stand still while it asked. */
    if (id != threads.process_id && !carrier_self->bound)
        return carrier_reserve();
    return (struct carrier *)carrier_ask_monitor(
        id == threads.process_id ? reserve_for_leader : reserve_for_thread, NULL);
}

/* Offers the thread a carrier, which may be NULL, and releases that if it is not needed. Returns
 * the id of the thread's own kernel thread, 0 if it has none, or -ESRCH. */
static long assign(int id, struct carrier *offered, enum binding binding)
{
    struct thread *thread = thread_lock(id);
    struct carrier *own = thread ? thread->own : NULL;
    long absent = !thread || thread->leaving ? -ESRCH : 0;
    bool moves = !absent && !own && offered;
    if (moves)
        store_release(&thread->own, own = offered);
    long result = absent ? absent : own ? own->id : 0;
    bool was_last = result > 0 && binding == BIND_RIGHTS && thread_set_apart(thread);
    if (moves || was_last)
        thread_summon(thread);
    else if (thread)
        spin_drop(&threads.lock);
    if (offered && offered != own)
        carrier_release(offered);
    return result;
}

long thread_bind(int id, enum binding binding)
{
    long own = assign(id, NULL, binding);
    struct carrier *carrier = own ? NULL : reserve_for(id);
    return own ? own : carrier ? assign(id, carrier, binding) : -EAGAIN;
}

long thread_bind_by_call(int id, struct sys_call *call, long *id_argument)
{
    /* The first carrier cannot be released, so it is not used on trial. */
    long own =
        id == threads.process_id ? thread_bind(id, BIND_OBJECT) : assign(id, NULL, BIND_OBJECT);
    for (;;) {
        struct carrier *carrier = own ? NULL : reserve_for(id);
        if (own <= 0 && !carrier)
            return own ? own : -EAGAIN;
        *id_argument = carrier ? carrier->id : own;
        long result = sys_make(call);
        if (result < 0 && carrier)
            carrier_release(carrier);
        if (result < 0 || (own = assign(id, carrier, BIND_RIGHTS)) == *id_argument)
            return result;
    }
}

long thread_require_own(enum binding binding)
{
    long own = thread_bind(thread_self->id, binding);
    bool ready = carrier_self->bound && load_relaxed(&threads.ordinary);
    return own < 0 ? own : ready ? 0 : -ENTRY_RESTART_ALWAYS;
}
