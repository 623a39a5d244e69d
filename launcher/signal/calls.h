/* The system calls that send signals, wait for them, or wait under a signal mask of their own. */
#ifndef LAUNCHER_SIGNAL_CALLS_H
#define LAUNCHER_SIGNAL_CALLS_H

#include "launcher/thread/handler.h"

call_handler sigaction_call, sigprocmask_call, sigpending_call, sigtimedwait_call, sigaltstack_call,
    signalfd_call, ioctl_call;
call_handler pause_call, sigsuspend_call, ppoll_call, epoll_pwait_call, epoll_pwait2_call,
    pselect_call, io_pgetevents_call, io_uring_enter_call;
call_handler kill_call, sigqueueinfo_call, tkill_call, tgkill_call, tgsigqueueinfo_call;

#endif
