/* Calls that name a thread, or ask for its id, name or CPU time. */
#ifndef LAUNCHER_THREAD_IDENTITY_H
#define LAUNCHER_THREAD_IDENTITY_H

#include "launcher/thread/handler.h"
#include "launcher/thread/thread.h"

#include <time.h>

call_handler gettid_call, set_tid_address_call, tid_address_call;
call_handler clock_call, clock_nanosleep_call, getrusage_call;
/* These serve the two prctl requests, and a write to the thread's `comm` file. */
call_handler name_set_call, name_get_call, name_write_call;
/* These only put thread_kernel_id in place of an id. */
call_handler id_first_call, kcmp_call, capget_call;

/* Returns the id of the thread whose CPU clock this is, or 0. */
int clock_thread_id(clockid_t clock);

#endif
