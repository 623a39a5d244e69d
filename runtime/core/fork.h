/* This file decides which coroutines go on in the child of a fork. If a coroutine forks, only it
 * and its resumers go on, as only the calling thread does. A fork from outside any coroutine keeps
 * all of that thread's. The rest are left behind: their stacks stay, and only their local clean-ups
 * run, since what the others undo may be shared with the parent. */
#ifndef CORE_FORK_H
#define CORE_FORK_H

#include "core/routine.h"

/* The child calls this while it has one thread. `env` is that thread's, and may be NULL. */
void fork_leave_behind(env_t *env, bool keep_siblings);

#endif
