/* A task is a coroutine that the loop runs and that frees itself. */
#ifndef CORE_TASK_H
#define CORE_TASK_H

#include "core/lifecycle.h"

/* Makes a runnable task of `home` that is in no queue yet. `env` is the caller's. */
int task_new(env_t *env, env_t *home, co_task_t *id, const stCoRoutineAttr_t *attr,
             pfn_co_routine_t fn, void *arg, routine_t **out);

/* Makes a task that has a stack of its own, and WAIT_STORAGE_SIZE bytes at `wait_storage`. The
 * caller prepares its context, and ends it with task_finish. Returns NULL if memory has run out. */
routine_t *task_adopt(env_t *env, void *wait_storage, void *arg);

/* Returns the task's id for the program, after which the task is no longer anonymous. */
uint64_t task_reveal_id(routine_t *co);

#endif
