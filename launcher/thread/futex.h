/* The parts of futex(2) that know who a thread is. io/futex.c has the rest. */
#ifndef LAUNCHER_THREAD_FUTEX_H
#define LAUNCHER_THREAD_FUTEX_H

#include "launcher/thread/thread.h"

long futex_call(struct sys_call *call);

/* Marks the robust mutexes that a dying thread holds, as the kernel does. */
void robust_list_release(const struct thread *thread);

/* Whether the program has used priority inheritance. */
extern INTERNAL bool futex_inherits_priority;

#endif
