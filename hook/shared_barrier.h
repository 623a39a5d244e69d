/* A barrier that processes share stays libc's, since the other processes may not have the hooks. */
#ifndef HOOK_SHARED_BARRIER_H
#define HOOK_SHARED_BARRIER_H

#include <pthread.h>

/* Waits at such a barrier. The caller has hooks on. */
int shared_barrier_wait(pthread_barrier_t *barrier);

#endif
