/* A thread's folder in /proc, which the kernel does not have. Its name and state are its own; for
 * the rest, the process's first kernel thread stands in. */
#ifndef LAUNCHER_PROCESS_PROC_H
#define LAUNCHER_PROCESS_PROC_H

#include "base/sys.h"

/* open and stat. */
long proc_path_call(struct sys_call *call);

#endif
