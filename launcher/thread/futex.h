/* The parts of futex(2) that know who a thread is. io/futex.c has the rest. */
#ifndef LAUNCHER_THREAD_FUTEX_H
#define LAUNCHER_THREAD_FUTEX_H

#include "launcher/thread/handler.h"
#include "launcher/thread/thread.h"

call_handler futex_call, set_robust_list_call, get_robust_list_call;

/* Marks the robust mutexes that a dying thread holds, as the kernel does. */
void robust_list_release(const struct thread *thread);

/* Whether the program has used priority inheritance. */
extern INTERNAL bool futex_inherits_priority;

#endif
