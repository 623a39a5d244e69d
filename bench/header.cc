// The `spawn` case of ours/tasks.c, through the C++ header.
#include "bench/harness.h"
#include "co_routine.hpp"

static void spawn_step(long rounds)
{
    for (long i = 0; i < rounds; i++)
        REQUIRE(corun::spawn([i] { return i + 1; }).join() == i + 1);
}

BENCH_CASE(spawn, "")
{
    corun::spawn([] { bench_time(spawn_step, 1); }).join();
}
