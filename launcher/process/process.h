/* fork, vfork and exec. Another process, or program, gets from the kernel the state that the
 * calling thread believes it has. */
#ifndef LAUNCHER_PROCESS_PROCESS_H
#define LAUNCHER_PROCESS_PROCESS_H

#include "launcher/thread/handler.h"

/* clone, clone3, fork and vfork. The child of a fork calls in_child() once it is no thread of ours.
 */
long process_clone(const struct sys_call *call, greg_t *registers, void (*in_child)(void));
call_handler exec_call;

#endif
