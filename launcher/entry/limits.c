#include "launcher/entry/limits.h"

#include "launcher/thread/carrier.h"
#include "launcher/thread/thread.h"

#include <linux/futex.h>

long call_within_limits(call_handler *handler, struct sys_call *call)
{
    routine_t *co = thread_self->co;
    co_time_t deadline = CO_FOREVER;
    /* libc aborts if a futex wait fails in a way that it does not expect. Whoever uses
     * FUTEX_WAIT_BITSET expects ETIMEDOUT. */
    bool is_futex = call->number == SYS_futex;
    bool limited = (!is_futex || (call->arg[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET) &&
                   thread_client->is_limited(is_futex ? (void *)call->arg[0] : NULL, &deadline);
    co->shielded = !limited;
    if (!limited)
        return handler(call);
    co_set_deadline(deadline, NULL);
    /* A bound thread parks too, which lets the runtime end its wait. */
    co->hooks = true;
    long result = handler(call);
    if (thread_self)
        co->hooks = !carrier_self->bound;
    return is_futex && result == -ECANCELED ? -ETIMEDOUT : result;
}
