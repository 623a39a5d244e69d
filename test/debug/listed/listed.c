/* listed [COUNT|abort|hog|fork|garbage]: gets threads and tasks into known states, dumps them, says
 * "ready", and waits for the end of its input. COUNT adds so many threads. */
#include "co_routine.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int ends[2];

static void require(int holds)
{
    if (!holds)
        exit(1);
}

static __attribute__((noinline)) void *read_pipe(void *name)
{
    char byte;
    pthread_setname_np(pthread_self(), name);
    return read(ends[0], &byte, 1) ? NULL : name;
}

static void *be_nice(void *name)
{
    require(!setpriority(PRIO_PROCESS, gettid(), 19));
    require(!pthread_setname_np(pthread_self(), name) && pause());
    return NULL;
}

static void *compute(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (;;)
        continue;
    return NULL;
}

static void *nap(void *unused)
{
    co_sleep(CO_MSEC(3600 * 1000));
    return unused;
}

static void *hold_thread(void *unused)
{
    co_set_name("holder");
    co_disable_hook_sys();
    require(pause());
    return unused;
}

/* The second task stays in the run queue for good. */
static void *run_stuck_loop(void *name)
{
    pthread_setname_np(pthread_self(), name);
    require(!co_spawn(NULL, NULL, hold_thread, NULL) && !co_spawn(NULL, NULL, nap, NULL));
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    return NULL;
}

static void start(void *(*fn)(void *), const char *name)
{
    pthread_t thread;
    pthread_attr_t attr;
    require(!pthread_attr_init(&attr) && !pthread_attr_setstacksize(&attr, 256 << 10) &&
            !pthread_create(&thread, &attr, fn, (void *)name));
}

/* Overwrites the runtime's record of a coroutine that never runs. */
static void spoil(unsigned *seed)
{
    stCoRoutine_t *co;
    require(!co_create(&co, NULL, nap, NULL));
    for (int i = 0; i < 160; i++)
        ((unsigned char *)co)[i] = (unsigned char)(rand_r(seed) % (i % 8 ? 256 : 8));
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    require(!pipe(ends) && !co_sleep(1));
    if (strcmp(mode, "fork") == 0 && fork())
        return wait(NULL) < 0;
    start(read_pipe, "reader");
    start(be_nice, "nice");
    start(run_stuck_loop, "stuck");
    if (strcmp(mode, "hog") == 0)
        start(compute, "hog");
    for (long count = strtol(mode, NULL, 10); count > 0; count--)
        start(read_pipe, "crowd");
    require(!co_spawn(NULL, &(stCoRoutineAttr_t){.name = "napper"}, nap, NULL));
    require(!co_spawn(NULL, &(stCoRoutineAttr_t){.name = "é\"\\\n\033[2J\xc2\x9b\xff"}, nap, NULL));
    co_sleep(CO_MSEC(500));
    if (strcmp(mode, "abort") == 0)
        abort();
    require(!co_dump(STDOUT_FILENO));
    for (unsigned seed = 1, i = 0; strcmp(mode, "garbage") == 0 && i < 1000; i++)
        spoil(&seed);
    require(printf("ready %d\n", getpid()) > 0 && !fflush(stdout));
    co_poll(co_get_epoll_ct(), &(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1);
    _exit(0);
}
