/* Everything that a file of these tests needs. Their scenarios run on the two stages of tasks. */
#ifndef TEST_HOOKS_HOOKS_H
#define TEST_HOOKS_HOOKS_H

#include "test/differential/scenario.h"
#include "test/differential/support/on_tasks.h"

/* Lets other tasks run until `task` is parked. */
void await_parked(actor_t task);

#endif
