/* Calls that make the kernel tie an object to one of its threads, which is then bound. */
#ifndef LAUNCHER_PROCESS_OWNER_H
#define LAUNCHER_PROCESS_OWNER_H

#include "launcher/thread/handler.h"

/* This serves a call whose object belongs to the caller, such as ptrace. */
call_handler owning_call;
call_handler io_uring_enter_call, sigtimedwait_call, timer_create_call, perf_event_open_call,
    fcntl_call;

#endif
