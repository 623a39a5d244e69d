/* Getting a thread back out of a system call. */
#ifndef IO_INTERRUPT_H
#define IO_INTERRUPT_H

#include "base/sys.h"

/* Set by a caller that has its own signal for this, whose handler calls sys_interrupt. */
extern INTERNAL int interrupt_signal_given;

/* A signal that breaks off sys_gate_unless and does nothing else, or 0 if none is free. */
int interrupt_signal(void);

/* Makes a call that should not block. If it does, it is broken off after `patience` nanoseconds,
 * with -ERESTART or a short count. */
long call_briefly(const struct sys_call *call, int64_t patience);

#endif
