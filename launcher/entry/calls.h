/* The table of system calls that are emulated because the kernel would apply them to the wrong
 * thread. The rest go to io_call, which parks them, gives them to a helper or lets them through. */
#ifndef LAUNCHER_ENTRY_CALLS_H
#define LAUNCHER_ENTRY_CALLS_H

#include "io/io.h"
#include "launcher/thread/handler.h"

enum { CALL_LIMIT = 512 };

/* By number. A call that is not emulated has NULL. */
extern INTERNAL call_handler *const call_handlers[CALL_LIMIT];

INLINE struct sys_call call_in(long number, const greg_t *registers)
{
    return (struct sys_call){(int)number,
                             {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX],
                              registers[REG_R10], registers[REG_R8], registers[REG_R9]}};
}

/* Returns the result, -errno, or -ERESTART. */
INLINE long call_perform(long number, greg_t *registers)
{
    struct program_call made = {call_in(number, registers), registers};
    call_handler *handler = (unsigned)number < CALL_LIMIT ? call_handlers[(unsigned)number] : NULL;
    return handler ? handler(&made.call) : io_call(&made.call);
}

/* For the trampoline: whether all that its call needs is to make `direct`, which cannot wait. */
bool call_is_direct(const greg_t *registers, struct sys_call *direct);

#endif
