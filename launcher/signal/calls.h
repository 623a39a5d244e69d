/* The system calls that send signals, wait for them, or wait under a signal mask of their own. */
#ifndef LAUNCHER_SIGNAL_CALLS_H
#define LAUNCHER_SIGNAL_CALLS_H

#include "launcher/thread/handler.h"

call_handler sigaction_call, sigprocmask_call, sigpending_call, sigaltstack_call, signalfd_call,
    wait_child_call;
call_handler pause_call, sigsuspend_call, ppoll_call, epoll_pwait_call, epoll_pwait2_call,
    pselect_call, io_pgetevents_call, masked_io_uring_enter;
call_handler kill_call, sigqueueinfo_call, tkill_call, tgkill_call, tgsigqueueinfo_call;

/* A thread calls this for each change of ids that libc makes for it. Returns whether it is the
 * first of those that one call of the program's asks for. */
bool ids_broadcast_step(void);

#endif
