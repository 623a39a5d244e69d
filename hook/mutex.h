#ifndef HOOK_MUTEX_H
#define HOOK_MUTEX_H

#include <pthread.h>

/* Records the caller as the holder of a mutex that libc has just locked for it. */
void mutex_tag(pthread_mutex_t *mutex);

#endif
