/* A user's program: two tasks that would deadlock a thread, unless read parks. */
#include "co_routine.h"

#include <stdio.h>
#include <unistd.h>

static int ends[2];

static void *reader(void *text)
{
    return read(ends[0], text, 6) == 6 ? text : NULL;
}

static void *writer(void *text)
{
    return write(ends[1], text, 6) == 6 ? text : NULL;
}

int main(void)
{
    char text[8] = "";
    co_task_t task;
    if (pipe(ends) || co_spawn(&task, NULL, reader, text) ||
        co_spawn(NULL, NULL, writer, "parked") || co_join(task, NULL))
        return 1;
    puts(text);
    return 0;
}
