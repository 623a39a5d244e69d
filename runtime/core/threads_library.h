/* What libcorun asks of the threads library, in a process that has both.
 *
 * The threads library runs each thread as a coroutine of its own copy of the runtime, below libc.
 * To libcorun such a thread is like any other, with an env and tasks of its own. The two may be of
 * different releases, so a change to either struct needs a new name for the symbol. */
#ifndef CORE_THREADS_LIBRARY_H
#define CORE_THREADS_LIBRARY_H

#include "base/sys.h"
#include "co_routine.h"

/* The threads library calls these on a thread that has enrolled. */
struct thread_client {
    /* Returns whether cancellation and a deadline apply to the system call that the thread is
     * making, and stores that deadline or CO_FOREVER. `futex` is the word that it waits on, if any.
     */
    bool (*is_limited)(const void *futex, co_time_t *deadline);
    /* The thread is a kernel thread from now on. */
    void (*on_release)(void);
};

/* Any member is NULL where threads cannot be coroutines. */
struct threads_library {
    /* This stands in for a `syscall` instruction, which would trap, and the `ret` after it. */
    void (*gate)(void);
    /* Has the calling thread's system calls obey `client`. Returns the thread's id, or 0 if it is a
     * kernel thread. */
    int (*enrol)(const struct thread_client *client);
    /* Makes the limited calls of an enrolled thread fail with ECANCELED where they would wait. */
    void (*cancel)(int id);
    /* Gives the calling thread a kernel thread of its own. */
    void (*bind)(void);
    /* This is io/trial.h's call_under_timer. It returns false if the caller is a kernel thread. */
    bool (*call_under_timer)(const struct sys_call *call, int64_t patience, long *result);
    /* Describes up to `room` threads, and returns how many there are. That is 0 if the caller is a
     * kernel thread. */
    size_t (*describe)(co_info_t *threads, size_t room);
};

#define THREADS_LIBRARY_SYMBOL corun_threads_library_1

#endif
