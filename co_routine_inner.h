/* What programs written for libco use of its inner header. These functions are for C++, and have
 * C++ linkage, so a program may also declare them itself. No structure has public members. */
#ifndef CO_ROUTINE_INNER_H
#define CO_ROUTINE_INNER_H

#include "co_routine.h"
#include "coctx.h"

#include <sys/types.h>

/* What a thread's coroutines share. It lasts until the thread ends. */
typedef struct stCoRoutineEnv_t stCoRoutineEnv_t;

#ifdef __cplusplus
#pragma GCC visibility push(default)

/* Makes this thread's environment, unless it has one. Other calls make it when they need it. */
void co_init_curr_thread_env();

/* This thread's environment, or NULL if it has none yet. */
stCoRoutineEnv_t *co_get_curr_thread_env();

/* The same as co_self, but NULL if the thread has no environment yet. */
stCoRoutine_t *GetCurrThreadCo();

/* The same as co_yield_ct. `env` is the calling thread's. */
void co_yield_env(stCoRoutineEnv_t *env);

/* The same as co_release. */
void co_free(stCoRoutine_t *co);

/* The id of the calling thread, as gettid gives it. */
pid_t GetPid();

#pragma GCC visibility pop
#endif
#endif
