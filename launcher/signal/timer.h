/* POSIX timers that signal one thread. The kernel does not know the thread, so they poke the first
 * carrier instead, which passes the signal on. */
#ifndef LAUNCHER_SIGNAL_TIMER_H
#define LAUNCHER_SIGNAL_TIMER_H

#include "base/sys.h"

/* timer_create and timer_delete. */
long timer_call(struct sys_call *call);

/* Safe in a signal handler. */
void timer_note_fired(const siginfo_t *info);
void timers_collect(void);

void timers_after_fork(void);

#endif
