/* The C++ library's locks, futures and one-time initialisers. */
#include "test/differential/support/witness.h"

#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <thread>

static const std::chrono::milliseconds short_time{+SHORT_MS};
static int total;

template <typename Mutex> static void count_under_lock(int)
{
    static Mutex mutex;
    std::lock_guard<Mutex> lock(mutex);
    int before = total;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    total = before + 1;
}

SCENARIO(standard_mutexes_exclude_across_waits)
{
    actors_run(5, count_under_lock<std::mutex>);
    actors_run(5, count_under_lock<std::recursive_mutex>);
    actors_run(5, count_under_lock<std::timed_mutex>);
    actors_run(5, count_under_lock<std::shared_timed_mutex>);
    EXPECT_EQ(total, 20);
}

SCENARIO(condition_variable_times_out_and_wakes)
{
    static std::mutex mutex;
    static std::condition_variable changed;
    auto is_set = [] { return total == 1; };
    auto set = [](int value) {
        std::lock_guard<std::mutex> lock(mutex);
        total = value;
        changed.notify_one();
    };
    std::unique_lock<std::mutex> lock(mutex);
    EXPECT(!PARKS_FOR(SHORT_MS, changed.wait_for(lock, short_time, is_set)));
    cue(set, 1);
    witness_start();
    changed.wait(lock, is_set);
    EXPECT(witness_finish());
}

SCENARIO(future_times_out_and_wakes)
{
    static std::promise<int> promise;
    std::future<int> future = promise.get_future();
    auto wall_time = [] { return std::chrono::system_clock::now() + short_time; };
    EXPECT(PARKS_FOR(SHORT_MS, future.wait_for(short_time)) == std::future_status::timeout);
    EXPECT(PARKS_FOR(SHORT_MS, future.wait_until(wall_time())) == std::future_status::timeout);
    cue([](int value) { promise.set_value(value); }, 42);
    EXPECT_EQ(PARKS(future.get()), 42);
}

SCENARIO(async_result_comes_from_another_thread)
{
    std::future<int> future = std::async(std::launch::async, [] {
        await_count(&total, 1);
        return 42;
    });
    cue([](int amount) { count_add(&total, amount); }, 1);
    EXPECT_EQ(PARKS(future.get()), 42);
}

/* Waits, and then throws the first time. */
static int initialise()
{
    let_others_run();
    if (++total == 1)
        throw std::runtime_error("first attempt");
    return 42;
}

static int failures;

static void use_static(int)
{
    try {
        static const int value = initialise();
        EXPECT_EQ(value, 42);
    } catch (const std::runtime_error &) {
        count_add(&failures, 1);
    }
}

static void use_call_once(int)
{
    static std::once_flag once;
    static int value;
    try {
        std::call_once(once, [] { value = initialise(); });
        EXPECT_EQ(value, 42);
    } catch (const std::runtime_error &) {
        count_add(&failures, 1);
    }
}

SCENARIO_LOOP(initialiser_that_waits_holds_others_and_is_retried_after_a_throw, 2)
{
    actors_run(5, variant ? use_call_once : use_static);
    EXPECT_EQ(total, 2);
    EXPECT_EQ(failures, 1);
}

static void wait_inside_a_handler(int number)
{
    try {
        try {
            throw std::runtime_error(std::to_string(number));
        } catch (...) {
            let_others_run();
            throw;
        }
    } catch (const std::runtime_error &error) {
        EXPECT_EQ(std::stoi(error.what()), number);
    }
}

SCENARIO(exception_being_handled_stays_with_its_actor)
{
    actors_run(5, wait_inside_a_handler);
}
