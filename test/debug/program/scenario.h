/* A user's program for the debugging tools to look at: `PROGRAM SCENARIO private|shared`. */
#ifndef TEST_DEBUG_SCENARIO_H
#define TEST_DEBUG_SCENARIO_H

#include "co_routine.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

void scenario_add(const char *name, void (*run)(void));

#define SCENARIO(name)                                                                             \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void name##_add(void)                                      \
    {                                                                                              \
        scenario_add(#name, name);                                                                 \
    }                                                                                              \
    static void name(void)

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
[[noreturn]] void fail(const char *file, int line, const char *what);

/* A function that a backtrace must show. */
#define FRAME static __attribute__((noinline))

/* Hides from the compiler what becomes of a pointer. */
void *escape(void *pointer);

/* Private stacks or one shared stack, as the command line says. */
extern stCoRoutineAttr_t stacks;

stCoRoutine_t *start(pfn_co_routine_t fn, void *arg);
co_task_t spawn(const char *name, pfn_co_routine_t fn, void *arg);
void *join(co_task_t task);
void on_thread(pfn_co_routine_t fn, void *arg);

/* Recurses to a depth that `seed` chooses, waits there, and checks its locals on the way back. */
void *churn(void *seed);

#ifdef __cplusplus
}
#endif
#endif
