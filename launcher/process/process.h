/* fork, vfork, exec and exit. Another process, or program, gets from the kernel the state that the
 * calling thread believes it has. */
#ifndef LAUNCHER_PROCESS_PROCESS_H
#define LAUNCHER_PROCESS_PROCESS_H

#include "base/sys.h"

#include <ucontext.h>

/* clone, clone3, fork and vfork. */
long process_clone(const struct sys_call *call, greg_t *registers);
long process_exec(const struct sys_call *call);

/* The process is about to end. */
void process_wind_up(void);

#endif
