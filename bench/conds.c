/* Cases made of tasks and conditions. They are compiled once for corun and once for State Threads,
 * whose calls have the same shape, so that both do exactly the same work. */
#include "bench/harness.h"

#include <stddef.h>

#ifdef STATE_THREADS
#include <st.h>
typedef st_cond_t cond_t;
#define runtime_start() REQUIRE(st_init() == 0)
#define task_start(fn, arg) REQUIRE(st_thread_create(fn, arg, 0, 128 * 1024))
#define cond_new() st_cond_new()
#define cond_wait(cond) REQUIRE(st_cond_wait(cond) == 0)
#define cond_wait_ms(cond, ms) REQUIRE(st_cond_timedwait(cond, (ms) * 1000) == 0)
#define cond_signal(cond) st_cond_signal(cond)
#define cond_broadcast(cond) st_cond_broadcast(cond)
#else
#include "co_routine.h"
typedef stCoCond_t *cond_t;
#define runtime_start() REQUIRE(co_get_epoll_ct())
#define task_start(fn, arg) REQUIRE(co_spawn(NULL, NULL, fn, arg) == 0)
#define cond_new() co_cond_alloc()
#define cond_wait(cond) cond_wait_ms(cond, 0)
#define cond_wait_ms(cond, ms) REQUIRE(co_cond_timedwait(cond, ms) == 0)
#define cond_signal(cond) co_cond_signal(cond)
#define cond_broadcast(cond) co_cond_broadcast(cond)
#endif

static cond_t ping, pong, all_arrived;
static long task_count, awaited, work_done;

static void set_up(long tasks)
{
    runtime_start();
    task_count = tasks;
    ping = cond_new();
    pong = cond_new();
    all_arrived = cond_new();
    REQUIRE(ping && pong && all_arrived);
}

static void arrive(void)
{
    if (--awaited == 0)
        cond_signal(all_arrived);
}

static void wait_for_arrivals(void)
{
    awaited = task_count;
    cond_wait(all_arrived);
    REQUIRE(awaited == 0);
}

static void start_tasks(void *(*fn)(void *))
{
    for (long i = 0; i < task_count; i++)
        task_start(fn, (void *)i);
    wait_for_arrivals();
}

static void *answer_pings(void *unused)
{
    for (arrive();; cond_signal(pong)) {
        cond_wait(ping);
        work_done++;
    }
    return unused;
}

static void *send_pings(void *rounds)
{
    for (long i = 0; i < (long)rounds; i++) {
        cond_signal(ping);
        cond_wait(pong);
    }
    arrive();
    return NULL;
}

static void round_trip_step(long rounds)
{
    work_done = 0;
    task_start(send_pings, (void *)rounds);
    wait_for_arrivals();
    REQUIRE(work_done == rounds);
}

BENCH_CASE(cond, "")
{
    set_up(1);
    start_tasks(answer_pings);
    bench_time(round_trip_step, 1);
}

static void wake_all_step(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        cond_broadcast(ping);
        wait_for_arrivals();
    }
}

static void *park_once(void *unused)
{
    arrive();
    cond_wait(ping);
    arrive();
    return unused;
}

static void crowd_step(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        start_tasks(park_once);
        wake_all_step(1);
    }
}

/* One task created, parked, woken and freed, with all of them alive at once. */
BENCH_CASE(crowd, "TASKS")
{
    set_up(size[0]);
    bench_time(crowd_step, task_count);
}

/* Waits with timeouts that are scattered over minutes, and so never expire. */
static void *wait_with_timeouts(void *index)
{
    for (unsigned long turn = (unsigned long)index;; turn++) {
        arrive();
        cond_wait_ms(ping, 120000 + turn * 7919 % 131072);
    }
    return NULL;
}

/* One timed wait that is woken early: a timer armed and cancelled, and a switch. */
BENCH_CASE(timers, "TASKS")
{
    set_up(size[0]);
    start_tasks(wait_with_timeouts);
    bench_time(wake_all_step, task_count);
}

/* The memory of a parked task. */
BENCH_CASE(parked, "TASKS")
{
    set_up(size[0]);
    long before = bench_resident_bytes();
    start_tasks(park_once);
    bench_print("bytes", (double)(bench_resident_bytes() - before) / task_count);
    wake_all_step(1);
}
