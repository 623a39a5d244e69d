/* A thread's priority and affinity. A thread that changes them is bound, and the kernel keeps them.
 */
#ifndef LAUNCHER_PROCESS_PRIORITY_H
#define LAUNCHER_PROCESS_PRIORITY_H

#include "launcher/thread/handler.h"

call_handler sched_setaffinity_call, sched_setparam_call, sched_setscheduler_call,
    sched_setattr_call, setpriority_call, getpriority_call, ioprio_set_call, ioprio_get_call;
/* This serves the calls that read an attribute of the thread that their first argument names. */
call_handler sched_get_call;

#endif
