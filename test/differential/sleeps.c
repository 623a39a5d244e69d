/* Sleeping and yielding. */
#include "test/differential/scenario.h"

#include <sched.h>
#include <threads.h>

SCENARIO_LOOP(sleep_parks_and_is_never_early, SLEEPS)
{
    expect_case(sleep_names[variant], "");
    EXPECT_OK(PARKS_FOR(SHORT_MS, sleep_as(variant, SHORT_MS)));
}

SCENARIO(sleep_below_a_millisecond_is_never_early)
{
    for (int us = 0; us < 1000; us += 111) {
        int64_t start = now_ns();
        EXPECT_OK(usleep(us));
        EXPECT_GE(now_ns() - start, us * 1000);
    }
}

SCENARIO(sleep_until_the_past_ends_at_once)
{
    EXPECT_OK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){1, 0}, NULL));
    EXPECT_OK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){0, 0}, NULL));
    EXPECT_EQ(sleep(0), 0);
}

SCENARIO(bad_sleeps_fail_at_once)
{
    struct timespec second = {1, 0};
    EXPECT_FAILS(nanosleep(&(struct timespec){0, 1000000000}, NULL), EINVAL);
    EXPECT_FAILS(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
    EXPECT_EQ(clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){0, -1}, NULL), EINVAL);
    EXPECT_EQ(clock_nanosleep(CLOCK_THREAD_CPUTIME_ID, 0, &second, NULL), EINVAL);
    EXPECT_EQ(clock_nanosleep(12345, 0, &second, NULL), EINVAL);
}

static int turn;

static void take_turns(int side)
{
    for (int next = side; next < 20; next += 2) {
        while (count_add(&turn, 0) != next)
            side ? (void)sched_yield() : thrd_yield();
        count_add(&turn, 1);
    }
}

SCENARIO(yield_lets_another_actor_run)
{
    actors_run(2, take_turns);
    EXPECT_EQ(turn, 20);
}

static void nap(int number)
{
    (void)number;
    EXPECT_OK(usleep(100 * 1000));
}

SCENARIO(a_hundred_sleeps_overlap)
{
    int64_t start = now_ns();
    actors_run(100, nap);
    EXPECT_LT((now_ns() - start) / 1000000, 100 * 100 / 2);
}
