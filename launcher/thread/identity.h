/* Calls that name a thread: its name, CPU time, priority and affinity.
 * Priority and affinity are remembered and not applied, since they would hold for every thread.
 * A process that the thread starts does get them. */
#ifndef LAUNCHER_THREAD_IDENTITY_H
#define LAUNCHER_THREAD_IDENTITY_H

#include "launcher/thread/thread.h"

#include <time.h>

long identity_call(struct sys_call *call);

/* The id to give the kernel: the process stands in for any of its threads. */
int identity_real_id(long id);

/* The thread whose CPU clock this is, or 0. */
int clock_thread_id(clockid_t clock);

/* Applies the thread's priority and affinity, as it becomes a process. Writes no memory. */
void identity_apply(const struct thread *thread);

/* Under the lock. False if memory has run out. */
bool identity_inherit(struct thread *thread, const struct thread *parent);
void identity_free(struct thread *thread);

#endif
