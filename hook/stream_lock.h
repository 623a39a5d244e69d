/* Coroutines exclude each other from a FILE as threads do. */
#ifndef HOOK_STREAM_LOCK_H
#define HOOK_STREAM_LOCK_H

#include <stdio.h>

enum stream_hold { STREAM_NOT_ENTERED, STREAM_ENTERED, STREAM_LOCKED };

/* Call this just before a stdio call that locks the FILE. With hooks on, it parks until the call
 * can neither run into another coroutine nor block the thread on libc's lock. */
enum stream_hold stream_enter(FILE *file);
void stream_leave(FILE *file, enum stream_hold hold);

/* Takes libc's lock, on the FILE, unless another thread holds it or another coroutine has a claim.
 * Returns 0 or EBUSY. To release it, pass STREAM_LOCKED to stream_leave. */
int stream_try_lock(void *file);
/* Waits for libc's lock on the FILE, and takes it. With hooks off, it blocks the thread. */
void stream_lock(FILE *file);

#endif
