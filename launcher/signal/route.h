/* What mask.c needs of route.c, which decides the thread that a signal goes to. */
#ifndef LAUNCHER_SIGNAL_ROUTE_H
#define LAUNCHER_SIGNAL_ROUTE_H

#include "launcher/signal/signal.h"

#define ALWAYS_OPEN (NEVER_BLOCKED | SIGNAL_BIT(SIGNAL_POKE))

/* threads.lock guards these. The monitor should block the signals in `monitor_mask`, which are some
 * or all of those that every thread on a loop blocks. */
extern INTERNAL struct pending process_pending;
extern INTERNAL signal_set monitor_mask, blocked_by_all;

/* Forgets the signals of the process from which this one was forked. */
void route_reset(void);

/* Makes the thread's alert say whether it has a signal to take, and returns that. The caller holds
 * threads.lock. */
bool route_alert(struct thread *thread);
/* Sets what the thread blocks and awaits. Returns the process's pending signals that it no longer
 * wants. The caller holds threads.lock, and passes them to route_again after releasing it. */
signal_set route_update(struct thread *thread, signal_set mask, signal_set awaited);
/* Finds other threads for these signals of the process. */
void route_again(signal_set signals);
/* Takes one of the caller's or the process's signals in `among`. This takes threads.lock. */
bool route_take(struct thread *self, signal_set among, siginfo_t *info);

#endif
