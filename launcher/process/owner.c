#include "launcher/process/owner.h"

#include "fd/registry.h"
#include "io/io.h"
#include "launcher/loop/bind.h"
#include "launcher/signal/calls.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/probe.h"
#include "launcher/thread/tls.h"

#include <fcntl.h>

long owning_call(struct sys_call *call)
{
    long error = thread_require_own(BIND_OBJECT);
    return error ? error : io_call(call);
}

/* A ring can close descriptors. */
long io_uring_enter_call(struct sys_call *call)
{
    store_relaxed(&registry_sees_every_close, false);
    long error = thread_require_own(BIND_OBJECT);
    return error ? error : masked_io_uring_enter(call);
}

/* The kernel gives a signal to a kernel thread that waits for it. A call that only looks needs
 * none, and one that can get none waits on a loop. */
long sigtimedwait_call(struct sys_call *call)
{
    const struct timespec *timeout = (const struct timespec *)call->arg[2];
    if (call->arg[3] != sizeof(signal_set))
        return -EINVAL;
    bool waits =
        !timeout || (probe_read(timeout, sizeof *timeout) && (timeout->tv_sec || timeout->tv_nsec));
    if (waits && thread_require_own(BIND_OBJECT) == -ENTRY_RESTART_ALWAYS)
        return -ENTRY_RESTART_ALWAYS;
    return signal_wait((void *)call->arg[0], (void *)call->arg[1], timeout);
}

/* Replaces the id of one of our threads by that of its own kernel thread. Returns 0 or -EAGAIN. */
static long id_bind(int *id)
{
    long own = thread_id_is_ours(*id) ? thread_bind(*id, BIND_OBJECT) : -ESRCH;
    if (own > 0)
        *id = (int)own;
    return own == -EAGAIN ? own : 0;
}

long timer_create_call(struct sys_call *call)
{
    int counted = clock_thread_id((clockid_t)call->arg[0]);
    long error = counted ? id_bind(&counted) : 0;
    if (counted)
        call->arg[0] = thread_cpu_clock(counted);
    struct sigevent event;
    if (!error && call->arg[1] && probe_read((void *)call->arg[1], sizeof event)) {
        event = *(const struct sigevent *)call->arg[1];
        call->arg[1] = (long)&event;
        if (event.sigev_notify == SIGEV_THREAD_ID)
            error = id_bind(&event._sigev_un._tid);
    }
    return error ? error : sys_make(call);
}

long perf_event_open_call(struct sys_call *call)
{
    int id = (int)call->arg[1] ? (int)call->arg[1] : thread_self->id;
    long error = id_bind(&id);
    call->arg[1] = id;
    return error ? error : io_call(call);
}

long fcntl_call(struct sys_call *call)
{
    struct f_owner_ex owner;
    if ((int)call->arg[1] == F_SETOWN) {
        call->arg[2] = thread_kernel_id(call->arg[2]);
    } else if ((int)call->arg[1] == F_SETOWN_EX && probe_read((void *)call->arg[2], sizeof owner)) {
        owner = *(const struct f_owner_ex *)call->arg[2];
        call->arg[2] = (long)&owner;
        if (owner.type == F_OWNER_TID && id_bind(&owner.pid))
            return -ENOMEM;
    }
    return io_call(call);
}
