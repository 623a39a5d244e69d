/* A thread as a task. In a process that has the threads library, the coroutine that stands for a
 * thread has a task id, and its cancellation and deadline cover the thread's ordinary calls. */
#ifndef CORE_THREAD_H
#define CORE_THREAD_H

#include "core/routine.h"
#include "core/threads_library.h"

/* These are blank in a process without that library, and in that library itself. */
extern INTERNAL bool has_threads_library;
extern INTERNAL struct threads_library threads_library;

/* Fills in `threads_library`, if the process has it. */
void threads_library_find(void);

/* Makes a task of the calling thread's main coroutine. The process has the threads library. */
void thread_enrol_as_task(routine_t *main);

/* The threads library starts afresh in the child of a fork. This enrols the caller again. */
void thread_after_fork(routine_t *main);

/* Returns the id to give threads_library.cancel, or 0. The caller holds the lock of `joiner`. */
INLINE int thread_library_id(const routine_t *co)
{
    return co->flags & ROUTINE_THREAD ? (int)(intptr_t)load_relaxed(&co->arg) : 0;
}

/* A hook puts these around libc's wait on a cond or semaphore. Between them, cancellation and the
 * deadline make a wait on a futex in that object time out. The second takes the errno value of the
 * wait, and returns the true one. */
void thread_wait_begin(const void *object);
int thread_wait_end(int error);

#endif
