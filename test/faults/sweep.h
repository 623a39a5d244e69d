/* Runs a flow once for each operation in it that can fail, and fails that one. Whatever fails, the
 * flow must end, get only right results or fitting errors, leave nothing behind, and then run again
 * in the same process without any error. */
#ifndef TEST_FAULTS_SWEEP_H
#define TEST_FAULTS_SWEEP_H

#include "test/api/support.h"

/* Allocations or system calls; one failure or a run of them; private stacks or a shared one. */
enum { SWEEP_VARIANTS = 8 };
void sweep(void (*flow)(void), int variant);

/* Defines a flow, which gets a thread of its own, and the test that sweeps it. */
#define FLOW(name)                                                                                 \
    static void name##_flow(void);                                                                 \
    TEST_LOOP(name, SWEEP_VARIANTS)                                                                \
    {                                                                                              \
        sweep(name##_flow, _i);                                                                    \
    }                                                                                              \
    static void name##_flow(void)

/* The attributes that choose this variant's kind of stack. */
extern stCoRoutineAttr_t flow_stacks;

/* Whether a step succeeded. It may fail only after an injected fault, and only with an error that
 * was injected or that a partner's failure explains. */
#define PASSED(error) passed_at(__FILE__, __LINE__, error)
#define CALLED(result) PASSED((result) < 0 ? errno : 0)
#define MADE(object) PASSED((object) ? 0 : errno)
/* For an outcome that is right only if the partner has failed, such as an early end of file. */
#define COMPLETE(condition) PASSED((condition) ? 0 : EPIPE)
/* For a wait that is meant to fail with `expected`. */
#define ENDED_BY(wait, expected)                                                                   \
    do {                                                                                           \
        int error_ = (wait);                                                                       \
        EXPECT(error_ == (expected) || !PASSED(error_));                                           \
    } while (0)
bool passed_at(const char *file, int line, int error);

/* Spawns a task on flow_stacks, or gives 0. */
co_task_t try_spawn(pfn_co_routine_t fn, void *arg);
/* These ignore 0. `stop` cancels the task and joins it. */
void finish(co_task_t task);
void stop(co_task_t task);

#endif
