/* A thread's own io_uring tries calls that have no flag for not blocking. No request outlives its
 * try, so a wait is made in the loop as for any other descriptor. It needs Linux 6.12. */
#ifndef IO_RING_TRY_H
#define IO_RING_TRY_H

#include "base/sys.h"

/* Returns false if ring_try is sure to give NO_RING. It makes no system call. */
bool ring_may_try(void);

/* Tries an accept4, or a readv or writev of a pipe that poll has just called ready and nothing
 * else. Returns its result or NO_RING, which no system call gives. After -EAGAIN, poll again. */
enum { NO_RING = -4097 };
long ring_try(const struct sys_call *call);

#endif
