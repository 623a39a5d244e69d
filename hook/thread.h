#ifndef HOOK_THREAD_H
#define HOOK_THREAD_H

#include <pthread.h>

/* Waits at a barrier that libc set up. With no helper to be had, it blocks the thread. */
int shared_barrier_wait(pthread_barrier_t *barrier);

#endif
