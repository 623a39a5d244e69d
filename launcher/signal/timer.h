/* POSIX timers that signal one thread. The kernel does not know the thread, so they poke the first
 * carrier instead, which passes the signal on. */
#ifndef LAUNCHER_SIGNAL_TIMER_H
#define LAUNCHER_SIGNAL_TIMER_H

#include "launcher/thread/handler.h"

call_handler timer_create_call, timer_delete_call, timer_settime_call, timer_gettime_call,
    timer_getoverrun_call;

/* Safe in a signal handler. */
void timer_note_fired(const siginfo_t *info);
void timers_collect(void);

/* A signal with SI_TIMER has left a thread's queue. If it is from one of these timers, this fills
 * in its overruns and starts the next period. The caller may hold threads.lock. */
void timer_signal_taken(siginfo_t *info);

void timers_after_fork(void);

#endif
