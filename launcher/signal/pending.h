/* The queues of signals that wait for a thread. threads.lock guards every queue. */
#ifndef LAUNCHER_SIGNAL_PENDING_H
#define LAUNCHER_SIGNAL_PENDING_H

#include "launcher/thread/thread.h"

/* The queues hold this many signals in all. The child of a fork clears it. */
extern INTERNAL size_t pending_count;

/* Returns false if memory has run out. A signal below __SIGRTMIN is queued only once. */
bool pending_add(struct pending *pending, const siginfo_t *info);
/* Takes the oldest of the lowest-numbered signal in `among`, faults first. Returns false if there
 * is none. */
bool pending_take(struct pending *pending, signal_set among, siginfo_t *info);
void pending_drop(struct pending *pending, signal_set among);

/* Returns whether the queues hold as many signals as RLIMIT_SIGPENDING allows. It needs no lock. */
bool pending_is_at_limit(void);

#endif
