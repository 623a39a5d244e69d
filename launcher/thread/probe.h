/* Tests the program's pointers, so that an emulated call can fail with EFAULT. The caller
 * must not be outside. probe_write stores what it has read, so nobody else may be writing there. */
#ifndef LAUNCHER_THREAD_PROBE_H
#define LAUNCHER_THREAD_PROBE_H

#include "base/compiler.h"

bool probe_read(const void *memory, size_t size);
bool probe_write(void *memory, size_t size);

/* A fault from probe_read up to here goes on here. */
extern INTERNAL const char probe_failed[];

/* Tests the pointers of a call that reads one object and writes another of the same size. Either
 * may be absent. */
INLINE bool probe_optional(const void *in, void *out, size_t size)
{
    return (!in || probe_read(in, size)) && (!out || probe_write(out, size));
}

#endif
