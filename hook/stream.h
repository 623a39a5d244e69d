/* stdio on a socket, pipe or terminal. libc's own streams call its read and write unseen, so these
 * are cookie streams that call the hooks. */
#ifndef HOOK_STREAM_H
#define HOOK_STREAM_H

#include <stdio.h>

/* libc's lock on a FILE admits every coroutine of the thread that holds it. This one is per
 * coroutine, and recursive. Returns what to unlock, or NULL if the FILE needs no lock. */
struct stream *stream_lock(FILE *file);
void stream_unlock(struct stream *stream);

/* Writes it all. Returns how much was written before any error. */
size_t write_whole(int fd, const char *bytes, size_t size);

#endif
