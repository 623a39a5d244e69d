/* Tasks: coroutines that the loop runs and that free themselves. */
#ifndef CORE_TASK_H
#define CORE_TASK_H

#include "core/lifecycle.h"

/* Makes a runnable task of `home` that is in no queue yet. `env` is the caller's. */
int task_new(env_t *env, env_t *home, co_task_t *id, const stCoRoutineAttr_t *attr,
             pfn_co_routine_t fn, void *arg, routine_t **out);

/* Makes a task that has a stack of its own, and WAIT_STORAGE_SIZE bytes at `wait_storage`. The
 * caller prepares its context, and ends it with task_finish. Returns NULL if memory has run out. */
routine_t *task_adopt(env_t *env, void *wait_storage, void *arg);

/* Where every task begins. */
void task_main(void *co);

/* task_start, if that needs no call. */
INLINE bool task_start_fast(env_t *env, routine_t *co)
{
    if (unlikely(co->flags & (ROUTINE_MAIN | ROUTINE_SHARED | ROUTINE_MEASURED)) ||
        !routine_stack_is_ready(env, co->size_class))
        return false;
    routine_start_fast(env, co, co->size_class, task_main);
    return true;
}

/* Gives a task its stack. If there is none, sets it aside for task_feed_starved. */
bool task_start(env_t *env, routine_t *co);
void task_feed_starved(env_t *env, int64_t now);

/* Frees what the task has, and tells its joiner `error`. */
void task_finish(env_t *env, routine_t *co, int error);

/* In the child of a fork: tells the task's joiner EOWNERDEAD, and frees nothing that the task has.
 * `env` is the caller's, and may be NULL. */
void task_leave_behind(env_t *env, routine_t *co);

/* routine_id, for handing to the program. */
uint64_t task_reveal_id(routine_t *co);

/* The task with this id, with the lock of its `joiner` held; or NULL. */
routine_t *task_lock(co_task_t id);

INLINE void task_unlock(routine_t *co)
{
    spin_drop(&co->joiner.lock.spin);
}

#endif
