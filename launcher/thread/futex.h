/* The parts of futex(2) that know who a thread is. io/futex.c has the rest. */
#ifndef LAUNCHER_THREAD_FUTEX_H
#define LAUNCHER_THREAD_FUTEX_H

#include "base/linux.h"
#include "launcher/thread/handler.h"
#include "launcher/thread/thread.h"

/* Makes a futex call for the thread with this id. */
long futex_perform(const struct sys_call *call, int id);

/* Returns whether this is a command on a lock that inherits priority, whose word holds its owner's
 * id. */
INLINE bool futex_command_names_owner(int command)
{
    return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 || command == FUTEX_TRYLOCK_PI ||
           command == FUTEX_UNLOCK_PI;
}

/* Makes such a command as futex_perform does, but without testing the pointers. */
long futex_inherit(const struct sys_call *call, int id);

call_handler set_robust_list_call, get_robust_list_call;

/* Marks the robust mutexes that a dying thread holds, as the kernel does. */
void robust_list_release(const struct thread *thread);

#endif
