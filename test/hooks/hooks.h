/* Everything that a file of these tests needs. Their scenarios run on the two stages of tasks. */
#ifndef TEST_HOOKS_HOOKS_H
#define TEST_HOOKS_HOOKS_H

#include "test/differential/scenario.h"
#include "test/differential/support/on_tasks.h"

/* Runs fn(number) on a plain thread, after a pause for the caller to reach its wait. */
pthread_t thread_start(void (*fn)(int), int number);
void thread_join(pthread_t thread);

/* Lets other tasks run until `task` is parked. */
void await_parked(actor_t task);

#endif
