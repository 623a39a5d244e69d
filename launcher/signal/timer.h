/* POSIX timers that signal one thread. The kernel does not know the thread, so they poke the first
 * carrier instead, which passes the signal on. */
#ifndef LAUNCHER_SIGNAL_TIMER_H
#define LAUNCHER_SIGNAL_TIMER_H

#include "launcher/thread/handler.h"

call_handler timer_create_call, timer_delete_call;

/* Safe in a signal handler. */
void timer_note_fired(const siginfo_t *info);
void timers_collect(void);

void timers_after_fork(void);

#endif
