/* The table of system calls that are emulated because the kernel would apply them to the wrong
 * thread. The rest go to io_call, which parks them or lets them through. */
#ifndef LAUNCHER_ENTRY_CALLS_H
#define LAUNCHER_ENTRY_CALLS_H

#include "io/io.h"
#include "launcher/entry/limits.h"
#include "launcher/entry/resume.h"
#include "launcher/thread/thread.h"

enum { CALL_LIMIT = 512 };

/* A call's number is its index. A call that is not emulated has NULL. */
extern INTERNAL call_handler *const call_handlers[CALL_LIMIT];

/* These return the result, -errno, or -ERESTART. */
INLINE long call_dispatch(struct program_call *made)
{
    unsigned long number = made->call.number;
    call_handler *handler = number < CALL_LIMIT ? call_handlers[number] : NULL;
    if (!handler)
        handler = (call_handler *)io_call;
    return unlikely(thread_client) ? call_within_limits(handler, &made->call)
                                   : handler(&made->call);
}

INLINE long call_perform(long number, greg_t *registers)
{
    struct program_call made = {call_in(number, registers), registers};
    resume_prepare(&made.call);
    return call_dispatch(&made);
}

/* Returns whether all that the trampoline's call needs is to make `direct`, which cannot wait. */
bool call_is_direct(const greg_t *registers, struct sys_call *direct);

#endif
