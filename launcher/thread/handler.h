/* What the emulation of a system call looks like. launcher/entry/calls.c has the table of them. */
#ifndef LAUNCHER_THREAD_HANDLER_H
#define LAUNCHER_THREAD_HANDLER_H

#include "base/sys.h"

#include <ucontext.h>

/* Returns the call's result, -errno, or -ERESTART. It may change `call`. */
typedef long call_handler(struct sys_call *call);

/* The argument of every handler is the first member of one of these. */
struct program_call {
    struct sys_call call;
    greg_t *registers;
};

INLINE struct sys_call call_in(long number, const greg_t *registers)
{
    return (struct sys_call){(int)number,
                             {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX],
                              registers[REG_R10], registers[REG_R8], registers[REG_R9]}};
}

/* Returns the registers with which the program made the call. */
INLINE greg_t *call_registers(struct sys_call *call)
{
    return container_of(call, struct program_call, call)->registers;
}

#endif
