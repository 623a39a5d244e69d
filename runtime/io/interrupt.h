/* A signal gets a kernel thread back out of a system call. */
#ifndef IO_INTERRUPT_H
#define IO_INTERRUPT_H

#include "base/sys.h"

/* glibc uses this signal for setuid between threads, so no program can block, catch or await it.
 * glibc heeds only what tgkill sends. A host has its own handler, which calls sys_interrupt. */
enum { SIGNAL_INTERRUPT = 33 };

/* Breaks off the sys_gate_unless of a kernel thread whose `stop` has been set. Returns false if the
 * signal cannot be queued just now. */
bool interrupt_thread(long thread_id);

/* Makes a timer that interrupts the caller's kernel thread. Returns the id for timer_delete, or -1
 * if the kernel has no timer to give. */
int interrupt_timer_new(void);
/* Has it fire once, after `delay`, or with 0 stops it. Returns false if there is no such timer. */
bool interrupt_timer_set(int timer, int64_t delay);
/* Does both. */
int interrupt_timer_start(int64_t delay);

#endif
