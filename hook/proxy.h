/* A helper thread makes a call that only libc can make, and that may neither fail nor be cancelled.
 */
#ifndef HOOK_PROXY_H
#define HOOK_PROXY_H

#include "io/helper.h"

/* Runs a job that is the start of a structure of `size` bytes, which may be on any stack. Returns
 * 0, EAGAIN if there is no helper or no memory, or EINTR if a fork has left the job behind. */
int proxy_run(struct job *job, size_t size, const char *what);

/* Lets other coroutines run for a moment, for a caller that has no helper and must poll. */
void proxy_pause(void);

#endif
