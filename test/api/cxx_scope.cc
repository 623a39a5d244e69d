/* corun::scope. */
#include "cxx_support.h"

static std::atomic<int> ended;

static void sleep_until_cancelled()
{
    EXPECT_EQ(thrown_by([] { corun::sleep_for(hours(1)); }), ECANCELED);
    ended++;
    corun::sleep_for(hours(1));
}

static void throw_a()
{
    throw std::runtime_error("a");
}

STACK_TEST(a_cxx_scope_joins_when_it_ends)
{
    auto capture = std::make_shared<int>();
    auto maker = [&] {
        corun::scope scope(nullptr, 2);
        for (int i = 0; i < 5; i++)
            scope.spawn(
                [capture] {
                    corun::sleep_for(milliseconds(1));
                    return ++*capture;
                },
                STACKS);
    };
    corun::spawn(maker, STACKS).join();
    EXPECT(*capture == 5 && capture.use_count() == 1);
}

TEST_LOOP(a_cxx_scope_cancels_and_joins_on_an_exception, 4)
{
    co_workers_t *workers = _i / 2 ? start_workers(2) : nullptr;
    auto fan_out = [&] {
        corun::scope scope(workers);
        for (int i = 0; i < 3; i++)
            scope.spawn(sleep_until_cancelled);
        scope.spawn([] {
            co_sleep(HOUR);
            throw std::runtime_error("later");
        });
        if (_i % 2)
            throw_a();
        scope.spawn(throw_a);
    };
    EXPECT_EQ(thrown_by(fan_out), 'a');
    EXPECT_EQ(ended, 3);
}

TEST(a_cxx_scope_passes_its_exception_on_once)
{
    corun::scope scope(nullptr, 1);
    scope.spawn(throw_a);
    EXPECT_EQ(thrown_by([&] { scope.spawn(throw_a); }), 'a');
    scope.join();
}

TEST(only_its_own_cancel_is_no_failure_of_a_cxx_scope)
{
    corun::scope dismissed;
    dismissed.spawn(sleep_until_cancelled);
    EXPECT_EQ(thrown_by([&] { dismissed.join(milliseconds(1)); }), ETIMEDOUT);
    EXPECT_OK(dismissed.cancel());
    dismissed.join();

    auto maker = corun::spawn([] {
        corun::scope scope;
        scope.spawn(sleep_until_cancelled);
        co_cancel(co_task_self());
        while (ended < 2)
            co_sched_yield();
    });
    EXPECT_EQ(thrown_by([&] { maker.join(); }), ECANCELED);
}
