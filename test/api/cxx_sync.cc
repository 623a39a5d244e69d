/* The time limits, guards and locks of co_routine.hpp. */
#include "cxx_support.h"

#include <shared_mutex>
#include <vector>

using std::chrono::steady_clock;
using std::chrono::system_clock;

TEST(time_limits_round_up_and_saturate)
{
    using limit = corun::time_limit;
    using picoseconds = std::chrono::duration<long, std::pico>;
    using seconds = std::chrono::duration<double>;
    using hour_point = std::chrono::time_point<system_clock, hours>;
    EXPECT_EQ(limit(milliseconds(3)).count(), CO_MSEC(3));
    EXPECT_EQ(limit(picoseconds(1001)).count(), 2);
    EXPECT_EQ(limit(seconds(0.5)).count(), CO_MSEC(500));
    for (limit past : {limit(milliseconds(-1)), limit(hours::min()), limit(hour_point::min()),
                       limit(steady_clock::time_point::min()), limit(system_clock::now())})
        EXPECT_EQ(past.count(), 0);
    for (limit never : {limit(), limit(hours::max()), limit(seconds::max()),
                        limit(hour_point::max()), limit(steady_clock::time_point::max())})
        EXPECT_EQ(never.count(), CO_FOREVER);
    auto end = steady_clock::now() + milliseconds(2);
    corun::sleep_until(end);
    EXPECT(steady_clock::now() >= end);
    auto sleeper = corun::spawn([] { corun::sleep_for(hours::max()); });
    EXPECT_EQ(thrown_by([&] { sleeper.join(milliseconds(1)); }), ETIMEDOUT);
    EXPECT_OK(sleeper.cancel());
    EXPECT_EQ(thrown_by([&] { sleeper.join(hours::max()); }), ECANCELED);
}

TEST(a_deadline_guard_only_tightens_and_its_timeout_is_thrown)
{
    corun::semaphore empty(0);
    {
        corun::deadline_guard outer(milliseconds(1));
        corun::deadline_guard inner(hours(1));
        EXPECT_EQ(thrown_by([&] { empty.try_acquire_for(hours(1)); }), ETIMEDOUT);
        EXPECT(!empty.try_acquire());
        {
            corun::shield_guard shield;
            EXPECT(!empty.try_acquire_for(milliseconds(1)));
        }
        EXPECT_EQ(thrown_by([&] { empty.acquire(); }), ETIMEDOUT);
    }
    EXPECT(!empty.try_acquire_for(milliseconds(1)));
    empty.release(2);
    EXPECT(empty.try_acquire() && empty.try_acquire() && !empty.try_acquire());
}

template <class Guard, class Lock> static void expect_lock_ignores_cancel(Lock &lock)
{
    std::unique_lock<Lock> held(lock);
    auto task = corun::spawn([&] {
        {
            Guard guard(lock);
            note('l');
        }
        EXPECT_EQ(co_sleep(HOUR), ECANCELED);
    });
    settle();
    EXPECT_OK(task.cancel());
    settle();
    note('u');
    held.unlock();
    task.join();
    EXPECT_NOTES("ul");
}

TEST(lock_waits_in_a_cancelled_task)
{
    corun::mutex mutex;
    corun::shared_mutex shared;
    corun::semaphore one(1);
    expect_lock_ignores_cancel<std::lock_guard<corun::mutex>>(mutex);
    expect_lock_ignores_cancel<std::shared_lock<corun::shared_mutex>>(shared);
    expect_lock_ignores_cancel<std::lock_guard<corun::semaphore>>(one);
}

TEST(readers_share_and_writers_do_not)
{
    corun::shared_mutex mutex;
    {
        std::shared_lock<corun::shared_mutex> first(mutex), second(mutex, hours(1));
        EXPECT(second && !mutex.try_lock() && !mutex.try_lock_for(milliseconds(1)));
    }
    std::lock_guard<corun::shared_mutex> writer(mutex);
    EXPECT(!mutex.try_lock_shared());
    EXPECT(!corun::spawn([&] { return mutex.try_lock_shared_until(steady_clock::now()); }).join());
    EXPECT_EQ(thrown_by([&] { mutex.lock(); }), EDEADLK);
}

TEST_LOOP(std_lock_makes_progress_when_both_locks_have_queues, 2)
{
    corun::mutex locks[2];
    co_workers_t *workers = _i ? start_workers(2) : nullptr;
    std::vector<corun::task<void>> tasks(20);
    int total = 0;
    std::lock(locks[0], locks[1]);
    for (int i = 0; i < 20; i++)
        tasks[i] = corun::spawn(workers, [&, i] {
            std::lock(locks[i % 2], locks[1 - i % 2]);
            int before = total;
            co_sched_yield();
            total = before + 1;
            for (auto &lock : locks)
                lock.unlock();
        });
    settle();
    for (auto &lock : locks)
        lock.unlock();
    for (auto &task : tasks)
        task.join();
    EXPECT_EQ(total, 20);
    if (workers)
        EXPECT_OK(co_workers_destroy(workers));
}

TEST(a_condition_is_notified_times_out_or_throws_with_its_mutex_held)
{
    corun::mutex mutex;
    corun::condition_variable changed;
    bool ready = false;
    auto task = corun::spawn([&] {
        std::unique_lock<corun::mutex> lock(mutex);
        EXPECT(changed.wait_for(lock, hours::max(), [&] { return ready; }));
        note('r');
        EXPECT_EQ(thrown_by([&] { changed.wait(lock, [] { return false; }); }), ECANCELED);
        EXPECT_EQ(co_mutex_lock(mutex.native_handle(), 0), EDEADLK);
    });
    {
        std::unique_lock<corun::mutex> lock(mutex);
        EXPECT(changed.wait_for(lock, milliseconds(1)) == std::cv_status::timeout);
        EXPECT(!changed.wait_until(lock, system_clock::now() + milliseconds(1),
                                   [&] { return ready; }));
    }
    settle();
    ready = true;
    changed.notify_one();
    settle();
    EXPECT_NOTES("r");
    EXPECT_OK(task.cancel());
    task.join();
}
