/* The calls that sleep or poll. The runtime reads their arguments itself, so these first test the
 * pointers, as the kernel would. */
#ifndef LAUNCHER_THREAD_WAITS_H
#define LAUNCHER_THREAD_WAITS_H

#include "launcher/thread/handler.h"

call_handler nanosleep_call, poll_call, select_call;

/* These serve calls whose signal mask or clock has been seen to: clock_nanosleep, ppoll, pselect6,
 * and epoll_pwait2. */
long checked_clock_nanosleep(const struct sys_call *call);
long checked_ppoll(const struct sys_call *call);
long checked_select(const struct sys_call *call);
long checked_epoll_pwait2(const struct sys_call *call);

#endif
