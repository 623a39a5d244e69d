#include "io/trial.h"

#include "core/thread.h"
#include "io/helper.h"
#include "io/interrupt.h"
#include "io/io.h"

long call_under_timer(const struct sys_call *call, int64_t patience)
{
    long result = NO_TIMER;
    if (threads_library.call_under_timer &&
        threads_library.call_under_timer(call, patience, &result))
        return result;
    /* A handler of the program's could take the interruption in the call's place, or jump away from
     * the timer. */
    signal_set mask = 0;
    if (!handlers_are_deferred())
        mask_replace(~SIGNAL_BIT(SIGNAL_INTERRUPT), &mask);
    sys_interrupted = 0;
    int timer = interrupt_timer_start(patience);
    if (timer >= 0) {
        result = HOST_BRIEFLY(sys_gate_unless(call, &sys_interrupted));
        /* A signal that it has sent arrives on the way out of this call, and so disturbs no other.
         */
        sys(timer_delete, timer);
    }
    if (!handlers_are_deferred())
        mask_replace(mask, NULL);
    return result == -EINTR ? -ERESTART : result;
}

long call_briefly(const struct sys_call *call, int vector_count, int64_t patience)
{
    /* A call that should not block needs no timer where blocking holds up nobody else. */
    if (calls_may_block() && patience >= FIRST_PATIENCE)
        return host_make(call);
    long result = call_under_timer(call, patience);
    if (result != NO_TIMER)
        return result;
    return vector_count == NO_HELPER ? -ERESTART
                                     : helper_call(LANE_ENDLESS, "descriptor", call, vector_count);
}

static long times_slept(void)
{
    struct rusage usage = {0};
    sys(getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

long call_on_trial(const struct sys_call *call, int vector_count)
{
    for (int64_t patience = TRIAL_PATIENCE; patience < MOST_PATIENCE; patience *= 2) {
        long before = times_slept(), result = call_briefly(call, vector_count, patience);
        if (result != -ERESTART)
            return result;
        if (times_slept() != before)
            break;
    }
    return -ERESTART;
}
