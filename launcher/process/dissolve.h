/* Putting the whole process back on kernel threads. That happens when it does something that corun
 * cannot follow, and when no thread is left that could share a carrier.
 *
 * Every thread is bound, and then gives its kernel thread all that we had kept for it. From then on
 * no call is caught, but for those of entry/native.c. */
#ifndef LAUNCHER_PROCESS_DISSOLVE_H
#define LAUNCHER_PROCESS_DISSOLVE_H

#include "launcher/thread/thread.h"

/* The caller's call must end with this result: -ENOMEM if there are too few kernel threads, or one
 * that has it made again natively. A `reason` is printed, and keeps the process native for good. */
long dissolve_begin(const char *reason);

INLINE bool dissolve_is_due(void)
{
    return !load_relaxed(&threads.ordinary);
}

/* Each thread calls this on its own carrier when that is true, and is then no thread of ours. One
 * of them calls finish(reason) while the others wait. It returns with every signal blocked. */
void dissolve_join(void (*finish)(const char *reason));
/* Each thread then calls this, just before the call that gives it its own signal mask. A thread
 * that is about to install a sandbox waits here for the others. */
void dissolve_leave(void);

/* The child of a fork calls this, since other threads may have begun to dissolve the parent. */
void dissolve_after_fork(void);

/* In a dissolved process, this returns the caller's record if it has an invented id, or else NULL.
 */
struct thread *dissolved_thread(void);
/* From now on that returns NULL. */
void dissolved_thread_end(void);

#endif
