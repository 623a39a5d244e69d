/* Suspend and wake by token. */
#include "support.h"

static co_token_t token;

static void *suspend(void *unused)
{
    (void)unused;
    token = co_token();
    EXPECT(token);
    return AS_POINTER(co_suspend(token, CO_FOREVER));
}

static void *wake(void *unused)
{
    (void)unused;
    return AS_POINTER(co_wake(token));
}

STACK_TEST(a_token_wakes_once_from_any_thread)
{
    for (int from_afar = 0; from_afar < 2; from_afar++) {
        co_task_t task = spawn(STACKS, suspend, NULL);
        settle();
        EXPECT_EQ(co_suspend(token, 0), ESRCH);
        EXPECT_OK(from_afar ? on_thread(wake, NULL) : co_wake(token));
        EXPECT_EQ(co_wake(token), ESRCH);
        EXPECT_OK(join(task));
        EXPECT_EQ(co_wake(token), ESRCH);
    }
}

TEST(a_wake_may_come_first)
{
    token = co_token();
    EXPECT_OK(co_wake(token));
    EXPECT_OK(co_suspend(token, 0));
    EXPECT_EQ(co_suspend(token, 0), ESRCH);
}

TEST(a_stale_token_wakes_nobody)
{
    co_token_t replaced = co_token(), timed_out = co_token();
    EXPECT_EQ(co_wake(replaced), ESRCH);
    EXPECT_EQ(co_suspend(replaced, 0), ESRCH);
    EXPECT_EQ(co_suspend(timed_out, CO_USEC(10)), ETIMEDOUT);
    EXPECT_EQ(co_wake(timed_out), ESRCH);
    EXPECT_EQ(co_wake(0), ESRCH);
    EXPECT_EQ(co_wake(UINT64_MAX), ESRCH);

    co_release(start(NULL, suspend, NULL));
    co_token_t released = token;
    stCoRoutine_t *successor = start(NULL, suspend, NULL);
    EXPECT_EQ(co_wake(released), ESRCH);
    settle();
    EXPECT_EQ(info_of(successor).state, CO_BLOCKED);
}

TEST(an_unused_wake_does_not_carry_over_to_the_next_token)
{
    EXPECT_OK(co_wake(co_token()));
    EXPECT_EQ(co_suspend(co_token(), CO_MSEC(1)), ETIMEDOUT);
}
