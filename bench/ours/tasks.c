/* Tasks on one thread. */
#include "bench/harness.h"
#include "co_routine.h"

#include <sys/resource.h>
#include <unistd.h>

static long task_count, work_done;

static void *yield_forever(void *unused)
{
    for (;; work_done++)
        co_sched_yield();
    return unused;
}

static void yield_step(long rounds)
{
    work_done = 0;
    for (long i = 0; i < rounds; i++)
        co_sched_yield();
    REQUIRE(work_done == rounds * (task_count - 1));
}

/* The other tasks never end, and so the process ends without them. */
static void run_task(void *(*fn)(void *))
{
    co_task_t task;
    REQUIRE(co_spawn(&task, NULL, fn, NULL) == 0);
    REQUIRE(co_join(task, NULL) == 0);
}

static void *time_yields(void *unused)
{
    for (long i = 1; i < task_count; i++)
        REQUIRE(co_spawn(NULL, NULL, yield_forever, NULL) == 0);
    co_sched_yield();
    bench_time(yield_step, task_count);
    return unused;
}

BENCH_CASE(yield, "TASKS")
{
    task_count = size[0];
    run_task(time_yields);
}

static co_chan_t *requests, *replies;

static void *add_one(void *unused)
{
    long value;
    while (co_chan_recv(requests, &value, CO_FOREVER) == 0) {
        value++;
        REQUIRE(co_chan_send(replies, &value, CO_FOREVER) == 0);
    }
    return unused;
}

static void channel_step(long rounds)
{
    long value = 0;
    for (long i = 0; i < rounds; i++) {
        REQUIRE(co_chan_send(requests, &value, CO_FOREVER) == 0);
        REQUIRE(co_chan_recv(replies, &value, CO_FOREVER) == 0);
    }
    REQUIRE(value == rounds);
}

static void *time_channel(void *unused)
{
    REQUIRE(co_spawn(NULL, NULL, add_one, NULL) == 0);
    bench_time(channel_step, 1);
    return unused;
}

BENCH_CASE(channel, "CAPACITY")
{
    requests = co_chan_alloc(sizeof(long), size[0]);
    replies = co_chan_alloc(sizeof(long), size[0]);
    REQUIRE(requests && replies);
    run_task(time_channel);
}

static void *successor(void *number)
{
    return (void *)((long)number + 1);
}

static void spawn_step(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        co_task_t task;
        void *result;
        REQUIRE(co_spawn(&task, NULL, successor, (void *)i) == 0);
        REQUIRE(co_join(task, &result) == 0 && (long)result == i + 1);
    }
}

static void *time_spawns(void *unused)
{
    bench_time(spawn_step, 1);
    return unused;
}

/* header.cc does the same through co_routine.hpp. */
BENCH_CASE(spawn, "")
{
    run_task(time_spawns);
}

static int idle_pipe[2];

static void *read_until_closed(void *unused)
{
    char byte;
    REQUIRE(read(idle_pipe[0], &byte, 1) == 0);
    work_done++;
    return unused;
}

/* The kernel's count, so that a wake-up that the loop does not count still shows. */
static long sleeps_of_other_threads(void)
{
    struct rusage process, thread;
    REQUIRE(getrusage(RUSAGE_SELF, &process) == 0 && getrusage(RUSAGE_THREAD, &thread) == 0);
    return process.ru_nvcsw - thread.ru_nvcsw;
}

static void *watch_idle_loop(void *milliseconds)
{
    usleep(200 * 1000);
    long before = sleeps_of_other_threads();
    usleep((long)milliseconds * 1000);
    bench_print("wakeups", (sleeps_of_other_threads() - before) * 1000.0 / (long)milliseconds);
    close(idle_pipe[1]);
    return NULL;
}

BENCH_CASE(idle, "TASKS MILLISECONDS")
{
    REQUIRE(pipe(idle_pipe) == 0);
    for (long i = 0; i < size[0]; i++)
        REQUIRE(co_spawn(NULL, NULL, read_until_closed, NULL) == 0);
    pthread_t watcher;
    REQUIRE(pthread_create(&watcher, NULL, watch_idle_loop, (void *)size[1]) == 0);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    REQUIRE(pthread_join(watcher, NULL) == 0 && work_done == size[0]);
}
