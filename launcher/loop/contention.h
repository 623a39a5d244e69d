/* Where a thread waits for a futex, and when the one that wakes it gives way. */
#ifndef LAUNCHER_LOOP_CONTENTION_H
#define LAUNCHER_LOOP_CONTENTION_H

#include "launcher/thread/handler.h"

call_handler futex_call, sched_yield_call;

#endif
