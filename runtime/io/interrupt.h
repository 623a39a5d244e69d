/* Getting a thread back out of a system call. */
#ifndef IO_INTERRUPT_H
#define IO_INTERRUPT_H

#include "base/sys.h"

/* glibc's signal for setuid between threads, so no program can block, catch or await it. glibc
 * heeds only what tgkill sends. The preload library has its own handler, which must call
 * sys_interrupt. */
enum { SIGNAL_INTERRUPT = 33 };

/* Breaks off the sys_gate_unless of a kernel thread whose `stop` has been set. False if the signal
 * cannot be queued just now. */
bool interrupt_thread(long thread_id);

/* Makes a call on a descriptor that should not block. If it does, it is broken off after `patience`
 * nanoseconds, with -ERESTART or a short count. In the library, the program's signals are blocked
 * meanwhile. */
long call_briefly(const struct sys_call *call, int64_t patience);

#endif
