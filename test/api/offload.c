/* Running a function on a helper thread. */
#include "support.h"

#include <stdatomic.h>

enum { HELPERS = 8 };

static atomic_int entered;
static atomic_bool may_leave;
static pid_t main_thread;

static void *block_thread(void *arg)
{
    EXPECT(gettid() != main_thread);
    entered++;
    while (!may_leave)
        usleep(500);
    return arg;
}

/* Returns co_offload's error. */
static void *offload_number(void *number)
{
    void *result = NULL;
    int error = co_offload(block_thread, number, &result);
    EXPECT(error || result == number);
    return AS_POINTER(error);
}

static void fill_helpers(const stCoRoutineAttr_t *attr, co_task_t *tasks, int count)
{
    main_thread = gettid();
    for (int i = 0; i < count; i++)
        tasks[i] = spawn(attr, offload_number, AS_POINTER(i + 1));
    while (entered < HELPERS)
        EXPECT_OK(co_sleep(CO_MSEC(1)));
}

STACK_TEST(eight_offloads_run_at_once_and_the_rest_queue)
{
    co_task_t tasks[30];
    fill_helpers(STACKS, tasks, COUNT_OF(tasks));
    EXPECT_OK(co_sleep(CO_MSEC(20)));
    EXPECT_EQ(entered, HELPERS);
    may_leave = true;
    join_all(tasks, COUNT_OF(tasks));
    EXPECT_EQ(entered, COUNT_OF(tasks));
}

STACK_TEST(cancel_and_deadline_apply_only_until_an_offload_starts)
{
    co_task_t running[HELPERS];
    fill_helpers(STACKS, running, HELPERS);
    co_task_t queued = spawn(STACKS, offload_number, NULL);
    settle();
    EXPECT_OK(co_cancel(queued) || co_cancel(running[0]));
    EXPECT_EQ(join(queued), ECANCELED);

    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(5), NULL));
    EXPECT_EQ(offload_number(NULL), ETIMEDOUT);
    EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));

    EXPECT_EQ(co_join_timed(running[0], NULL, 0), ETIMEDOUT);
    may_leave = true;
    join_all(running, HELPERS);
    EXPECT_EQ(entered, HELPERS);
}

static void *offload_own_frame(void *unused)
{
    (void)unused;
    return AS_POINTER(co_offload(return_arg, __builtin_frame_address(0), NULL));
}

STACK_TEST(an_offload_may_not_point_into_a_shared_stack)
{
    EXPECT_EQ(join(spawn(STACKS, offload_own_frame, NULL)), _i ? EFAULT : 0);
}

NATIVE_TEST(helpers_start_on_demand)
{
    skip_unless(!runner_uses_threads(), "a process whose threads are the kernel's");
    EXPECT_OK(join(spawn(NULL, sleep_usec, AS_POINTER(100))));
    EXPECT_EQ(process_status("Threads"), 1);
    EXPECT_OK(co_offload(return_arg, NULL, NULL));
    EXPECT_EQ(process_status("Threads"), 2);
}

NATIVE_TEST(an_offload_with_no_thread_to_be_had_is_an_error)
{
    EXPECT(co_get_epoll_ct());
    pthread_attr_t attr;
    EXPECT_OK(pthread_attr_init(&attr) || pthread_attr_setstacksize(&attr, 256 * MIB));
    EXPECT_OK(pthread_setattr_default_np(&attr));
    limit_growth(64 * MIB);
    EXPECT_EQ(co_offload(return_arg, NULL, NULL), EAGAIN);
    limit_growth(-1);
    EXPECT_OK(co_offload(return_arg, NULL, NULL));
}
