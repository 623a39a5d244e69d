#include "co_routine.h"
#include "flows.h"

#include <err.h>
#include <string.h>
#include <unistd.h>

static void require(int error)
{
    if (error)
        errx(1, "%s", strerror(error));
}

void flows_run(flow_fn first, int workers)
{
    co_workers_t *group = NULL;
    co_task_t task;
    if (workers)
        require(co_workers_create(&group, workers));
    require(group ? co_workers_spawn(group, &task, NULL, first, NULL)
                  : co_spawn(&task, NULL, first, NULL));
    require(co_join(task, NULL));
}

void flow_start(flow_fn fn, void *arg)
{
    require(co_spawn(NULL, &(stCoRoutineAttr_t){.flags = CO_MOVABLE}, fn, arg));
}

void flow_run_and_cancel(flow_fn fn, void *arg, unsigned microseconds)
{
    co_task_t task;
    require(co_spawn(&task, NULL, fn, arg));
    usleep(microseconds);
    require(co_cancel(task));
    require(co_join(task, NULL));
}

void flow_change_rights(void)
{
}
