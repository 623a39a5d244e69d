/* The simplest use: two tasks take turns, and the loop returns when both have ended. */
#include "co_routine.h"

#include <stdio.h>

struct job {
    const char *name;
    int turns;
};

static void *take_turns(void *arg)
{
    const struct job *job = arg;
    for (int turn = 1; turn <= job->turns; turn++) {
        printf("%s %d\n", job->name, turn);
        co_sched_yield();
    }
    return NULL;
}

int main(void)
{
    struct job first = {"first", 2}, second = {"second", 4};
    if (co_spawn(NULL, NULL, take_turns, &first) || co_spawn(NULL, NULL, take_turns, &second))
        return 1;
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    puts("done");
}
