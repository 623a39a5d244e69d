/* A dissolved process still has threads whose ids we invented, and libc keeps using those. So the
 * few calls that name a thread still come here, to have the id translated. */
#ifndef LAUNCHER_ENTRY_NATIVE_H
#define LAUNCHER_ENTRY_NATIVE_H

#include "base/compiler.h"

#include <ucontext.h>

/* Whether a call with this number may need native_call. */
bool native_call_is_wanted(long number);

/* Makes the call, or points the registers back at the syscall instruction. It makes no call that
 * the program would not, since a sandbox may forbid any other. */
void native_call(greg_t *registers);

#endif
