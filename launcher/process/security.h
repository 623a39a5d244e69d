/* Credentials, namespaces and sandboxes, which the kernel keeps for each of its threads. A change
 * is made for the whole process only if the program meant that. Otherwise the program is stopped.
 */
#ifndef LAUNCHER_PROCESS_SECURITY_H
#define LAUNCHER_PROCESS_SECURITY_H

#include "base/sys.h"

#include <ucontext.h>

long security_call(const struct sys_call *call, const greg_t *registers);

/* The caller has sent libc's signal for "change your ids as I am about to". */
void security_note_broadcast(void);

/* Stops the program if it has another thread. Otherwise leaves it one kernel thread, whose rights
 * every later one inherits. */
void security_require_alone(const char *what);

/* Applies what the caller has asked for itself alone, as it becomes a process of its own. */
void security_apply_own(void);

#endif
