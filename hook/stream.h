/* stdio on a socket, pipe or terminal. */
#ifndef HOOK_STREAM_H
#define HOOK_STREAM_H

#include <stdio.h>

/* Call with hooks on, just before a stdio call. libc's lock on a FILE admits every coroutine of the
 * thread that holds it, so this waits until no other is parked inside the FILE or has locked it. */
void stream_await(FILE *file);

/* Writes it all. Returns how much was written before any error. */
size_t write_whole(int fd, const char *bytes, size_t size);

#endif
