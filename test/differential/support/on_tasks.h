/* For tests of the library alone. On its stages an actor_t is a co_task_t. */
#ifndef TEST_DIFFERENTIAL_ON_TASKS_H
#define TEST_DIFFERENTIAL_ON_TASKS_H

#include "co_routine.h"

/* What the present stage makes its tasks with. */
const stCoRoutineAttr_t *stage_attr(void);

#endif
