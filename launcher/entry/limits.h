/* The calls of a thread that libcorun has given a task id or a deadline. */
#ifndef LAUNCHER_ENTRY_LIMITS_H
#define LAUNCHER_ENTRY_LIMITS_H

#include "launcher/thread/handler.h"

/* Returns handler(call), having applied the thread's cancellation and deadline to its waits. */
long call_within_limits(call_handler *handler, struct sys_call *call);

#endif
