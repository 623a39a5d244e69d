// The C++ header. `spawn` and `channel` do what the cases of those names in ours/tasks.c do.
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

static void channel_step(long rounds)
{
    corun::channel<long> requests, replies;
    auto adder = corun::spawn([&] {
        for (long value : requests)
            REQUIRE(replies.send(value + 1));
    });
    long value = 0;
    for (long i = 0; i < rounds; i++) {
        REQUIRE(requests.send(value));
        auto reply = replies.recv();
        REQUIRE(reply);
        value = *reply;
    }
    requests.close();
    adder.join();
    REQUIRE(value == rounds);
}

BENCH_CASE(channel, "")
{
    corun::spawn([] { bench_time(channel_step, 1); }).join();
}

static void mutex_step(long rounds)
{
    corun::mutex mutex;
    for (long i = 0; i < rounds; i++)
        std::lock_guard<corun::mutex> guard(mutex);
}

BENCH_CASE(mutex, "")
{
    corun::spawn([] { bench_time(mutex_step, 1); }).join();
}

static void c_mutex_step(long rounds)
{
    co_mutex_t *mutex = co_mutex_alloc();
    for (long i = 0; i < rounds; i++)
        REQUIRE(co_mutex_lock(mutex, CO_FOREVER) == 0 && co_mutex_unlock(mutex) == 0);
    REQUIRE(co_mutex_free(mutex) == 0);
}

BENCH_CASE(c_mutex, "")
{
    corun::spawn([] { bench_time(c_mutex_step, 1); }).join();
}
