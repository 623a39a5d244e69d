/* The one interface through which the launcher plugs into the runtime. A host runs whole threads as
 * coroutines, and wherever there is one, these hold:
 *
 * - Every thread of the process is a coroutine, and nobody waits in the kernel on a private futex.
 * - A call may block in the kernel, since the host then has another kernel thread run the loop.
 * - Calls must behave just as on kernel threads. A blocked call outlives the close of its
 *   descriptor, and other processes have no hooks that could hide a flag of ours.
 * - The host handles signal 33 by calling sys_interrupt, and runs the program's handlers only after
 *   the runtime has returned. */
#ifndef CORE_HOST_H
#define CORE_HOST_H

#include "base/sys.h"
#include "core/routine.h"

struct host {
    /* The runtime calls this just before each switch. */
    void (*on_switch)(env_t *env, routine_t *to);
    /* Between these two the caller holds no lock and touches no env. Its env may then be another.
     */
    void (*leave)(void);
    void (*enter)(void);
    /* Makes a call, between those two, that a signal for the coroutine interrupts. */
    long (*call)(const struct sys_call *call, bool is_sure_to_block);
    /* Moves the caller to an env that is fit for a long wait. Returns whether it has moved. */
    bool (*move_to_loop)(void);
    /* Gives back the dead stack pages of a coroutine that is parked in `frame`: see core/trim.h. */
    void (*trim)(routine_t *co, struct frame frame, struct rule_cache *rules);
};

/* This is NULL in the library. */
extern INTERNAL const struct host *env_host;

/* After true, the caller must try its call again: the new loop may have missed an event. */
INLINE bool host_move_to_loop(void)
{
    return unlikely(env_host) && env_host->move_to_loop();
}

/* Evaluates a system call of the program's that does not wait, but that a slow disk or a page fault
 * can hold up. */
#define HOST_BRIEFLY(call)                                                                         \
    (__extension__({                                                                               \
        if (env_host)                                                                              \
            env_host->leave();                                                                     \
        long brief_result_ = (call);                                                               \
        if (env_host)                                                                              \
            env_host->enter();                                                                     \
        brief_result_;                                                                             \
    }))

/* Makes a system call of the program's that might block for any length of time. */
INLINE long host_make(const struct sys_call *call)
{
    return env_host ? env_host->call(call, false) : sys_make(call);
}

#endif
