/* The program's signal handlers run through ours. A handler may interrupt the scheduler, so while
 * it runs hooks are off and the hooks leave waking to the loop. */
#ifndef CORE_HANDLER_H
#define CORE_HANDLER_H

#include "base/compiler.h"

#include <signal.h>

/* This counts the handlers that the thread is inside. */
extern INTERNAL THREAD_LOCAL unsigned handler_depth;

/* Does sigaction(2) as the program sees it. */
int handler_action(int number, const struct sigaction *action, struct sigaction *old);

/* From now on check(info, context) sees each SIGSEGV before the program's own disposition does. If
 * it returns true the fault is fatal, even if the program's handler returns. */
void handler_watch_faults(bool (*check)(siginfo_t *info, void *context));

/* The hooks call this before a long jump, which may leave the handlers. */
void handler_jump(void);

/* The first counts the handlers that have returned. While `handler_listeners` is not 0, each also
 * makes every loop call interposer.after_handlers. */
extern INTERNAL uint32_t handler_runs, handler_listeners;

/* Returns whether this is the child of a vfork, whose memory is still its parent's. */
bool handler_in_vfork_child(void);
void handler_after_fork(void);

#endif
