/* These functions try a call that has no flag for not blocking. O_NONBLOCK would show to every
 * thread and process that shares the open file, so the blocking call is made, and a timer breaks it
 * off. */
#ifndef IO_TRIAL_H
#define IO_TRIAL_H

#include "base/clock.h"
#include "base/sys.h"

/* This suits a call that may well block. */
#define TRIAL_PATIENCE (20 * MICROSECOND)
/* This suits a call that should not block, but has done so before. */
#define SHORT_PATIENCE (200 * MICROSECOND)
/* This suits a call that should not block. A timer that ends before the kernel's next tick costs
 * several times as much to set. */
#define FIRST_PATIENCE (10 * MILLISECOND)
/* A call that needs longer belongs on a helper. */
#define MOST_PATIENCE (20 * MILLISECOND)

/* Makes the call, and breaks it off after `patience` nanoseconds with -ERESTART or a short count.
 * No handler of the program's runs meanwhile. If the kernel has no timer to give, a helper makes
 * the whole call: `vector_count` is helper_call's, or NO_HELPER to get -ERESTART instead. */
enum { NO_HELPER = -1 };
long call_briefly(const struct sys_call *call, int vector_count, int64_t patience);

/* This is call_briefly with no way but the timer. No system call gives NO_TIMER. */
enum { NO_TIMER = -4096 };
long call_under_timer(const struct sys_call *call, int64_t patience);

/* This is like call_briefly, but gives -ERESTART only once the call has been seen to sleep. */
long call_on_trial(const struct sys_call *call, int vector_count);

#endif
