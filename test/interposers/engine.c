/* The only object of its process that links corun. */
#include "co_routine.h"
#include "test/hooks/lifecycle/require.h"

static void (*talk)(int side);

static void *play(void *side)
{
    talk(side != NULL);
    return NULL;
}

void engine_run(void (*fn)(int side))
{
    talk = fn;
    co_task_t tasks[2];
    for (int i = 0; i < 2; i++)
        REQUIRE(co_spawn(&tasks[i], NULL, play, i ? tasks : NULL) == 0);
    for (int i = 0; i < 2; i++)
        REQUIRE(co_join(tasks[i], NULL) == 0);
}
