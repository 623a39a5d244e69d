/* Bare coroutines: what they cost to switch, to make and to keep. */
#include "bench/harness.h"
#include "co_routine.h"

#include <alloca.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static stCoRoutine_t **coroutines;
static stCoRoutineAttr_t attr;
static long count, live_bytes, work_done;
static bool stopping;

static void set_up(long coroutine_count, bool shared)
{
    count = coroutine_count;
    coroutines = bench_array(count, sizeof *coroutines);
    if (shared) {
        attr.share_stack = co_alloc_sharestack(1, 0);
        REQUIRE(attr.share_stack);
    }
    REQUIRE(co_get_epoll_ct());
}

/* Each coroutine gets its index. */
static void start_all(pfn_co_routine_t fn)
{
    for (long i = 0; i < count; i++) {
        REQUIRE(co_create(&coroutines[i], &attr, fn, (void *)i) == 0);
        co_resume(coroutines[i]);
    }
}

static void resume_step(long rounds)
{
    stCoRoutine_t **first = coroutines, **end = first + count;
    work_done = 0;
    for (long i = 0; i < rounds; i++)
        for (stCoRoutine_t **co = first; co < end; co++)
            co_resume(*co);
    REQUIRE(work_done == rounds * count);
}

static void *yield_until_stopped(void *index)
{
    char *live = alloca(live_bytes), mark = (char)(long)index;
    memset(live, mark, live_bytes);
    /* Otherwise the compiler knows what the bytes are, and keeps none of them. */
    __asm__ volatile("" : : "r"(live) : "memory");
    for (; !stopping; work_done++)
        co_yield_ct();
    for (long i = 0; i < live_bytes; i++)
        REQUIRE(live[i] == mark);
    return NULL;
}

BENCH_CASE(resume, "COROUTINES LIVE_BYTES SHARED_STACK")
{
    set_up(size[0], size[2]);
    live_bytes = size[1];
    start_all(yield_until_stopped);
    bench_time(resume_step, count);
    stopping = true;
    resume_step(1);
}

static void *count_one(void *unused)
{
    work_done++;
    return unused;
}

static void create_step(long rounds)
{
    work_done = 0;
    for (long i = 0; i < rounds; i++) {
        stCoRoutine_t *co;
        REQUIRE(co_create(&co, NULL, count_one, NULL) == 0);
        co_resume(co);
        co_release(co);
    }
    REQUIRE(work_done == rounds);
}

BENCH_CASE(create, "")
{
    bench_time(create_step, 1);
}

static void start_and_weigh(pfn_co_routine_t fn, long resident_before)
{
    start_all(fn);
    bench_print("bytes", (double)(bench_resident_bytes() - resident_before) / count);
    REQUIRE(work_done == 0);
}

static void *yield_once(void *unused)
{
    co_yield_ct();
    return count_one(unused);
}

BENCH_CASE(alive, "COROUTINES SHARED_STACK")
{
    set_up(size[0], size[1]);
    start_and_weigh(yield_once, bench_resident_bytes());
    resume_step(1);
    bench_print("alive", work_done);
}

static int *sockets;

static void *read_once(void *index)
{
    char byte;
    co_enable_hook_sys();
    REQUIRE(read(sockets[(long)index], &byte, 1) == 1);
    return count_one(NULL);
}

/* Each coroutine has a socket of its own, so the figure includes our record of a descriptor. */
BENCH_CASE(reading, "COROUTINES SHARED_STACK")
{
    REQUIRE(size[0] % 2 == 0);
    set_up(size[0], size[1]);
    sockets = bench_array(count, sizeof *sockets);
    long unopened = bench_resident_bytes();
    for (long i = 0; i < count; i += 2)
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, &sockets[i]) == 0);
    start_and_weigh(read_once, unopened);
    for (long i = 0; i < count; i++)
        REQUIRE(write(sockets[i], "", 1) == 1);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    REQUIRE(work_done == count);
}
