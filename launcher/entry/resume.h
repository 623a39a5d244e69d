/* We interrupt a call to move its thread or to dissolve the process, and then no handler runs. The
 * program must not notice, so the call goes on with the time or the bytes that it has left. */
#ifndef LAUNCHER_ENTRY_RESUME_H
#define LAUNCHER_ENTRY_RESUME_H

#include "base/sys.h"

/* This says which argument of a call is its relative timeout, counting from 1; or holds 0. */
enum { TIMEOUT_IN_MS = 8 };
extern INTERNAL const uint8_t resume_timeout_places[SYS_epoll_pwait2 + 1];

void resume_note_deadline(const struct sys_call *call);

/* This must precede each call of the program's. */
INLINE void resume_prepare(const struct sys_call *call)
{
    if ((unsigned long)call->number < count_of(resume_timeout_places) &&
        resume_timeout_places[call->number])
        resume_note_deadline(call);
}

/* The first returns whether the caller's latest call had a relative timeout. The second returns
 * whether it would have moved more bytes than `result` but for an interruption. */
bool resume_has_deadline(const struct sys_call *call);
bool resume_has_bytes(const struct sys_call *call, long result);

/* Has `make` finish a call for which one of those was true. Returns the result of the whole. */
long resume(const struct sys_call *call, long result, long (*make)(const struct sys_call *));

#endif
