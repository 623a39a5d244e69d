/* This file makes stdio park on a socket, pipe or terminal. */
#ifndef HOOK_STREAM_H
#define HOOK_STREAM_H

#include <stdio.h>

/* Makes reads and writes of the FILE park. */
void stream_prepare(FILE *file);
/* Does the same for a FILE from popen, which has a table of functions of its own. */
void stream_prepare_own_table(FILE *file);

/* Writes all the bytes. Returns how much was written before any error. */
size_t write_whole(int fd, const char *bytes, size_t size);

#endif
