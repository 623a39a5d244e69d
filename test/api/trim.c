/* A task that stays parked gives back the dead pages of its stack, and nothing else. */
#include "support.h"
#include "test/fibers.h"

#define TRIM_TEST(name)                                                                            \
    TEST_LOOP_IF(is_native() && __GLIBC_PREREQ(2, 35), "glibc 2.35, and no sanitizer or emulator", \
                 name, 1)

static void park(void)
{
    EXPECT_EQ(co_sleep(HOUR), ECANCELED);
}

static void *idle_after_going_deep(void *lowest)
{
    volatile char live[100];
    paint(live, sizeof live);
    if (lowest)
        go_deep(lowest);
    park();
    return AS_POINTER(is_painted(live, sizeof live));
}

static void await_trim(const volatile uintptr_t *lowest)
{
    while (!*lowest || is_resident(*lowest))
        EXPECT_OK(co_sleep(CO_MSEC(50)));
}

static void expect_kept(const co_task_t *tasks, int count)
{
    for (int i = 0; i < count; i++) {
        EXPECT_OK(co_cancel(tasks[i]));
        EXPECT_EQ(join(tasks[i]), true);
    }
}

TRIM_TEST(an_idle_task_that_went_deep_costs_what_a_fresh_one_does)
{
    enum { TASKS = 2000 };
    static co_task_t tasks[2 * TASKS];
    static uintptr_t lowest[TASKS];
    long before = process_status("RssAnon");
    for (int i = 0; i < TASKS; i++)
        tasks[i] = spawn(NULL, idle_after_going_deep, NULL);
    settle();
    long fresh = process_status("RssAnon") - before;
    for (int i = 0; i < TASKS; i++)
        tasks[TASKS + i] = spawn(NULL, idle_after_going_deep, &lowest[i]);
    settle();
    EXPECT(is_resident(lowest[TASKS - 1]));
    for (int i = 0; i < TASKS; i++)
        await_trim(&lowest[i]);
    EXPECT_LE(process_status("RssAnon") - before - fresh, fresh + fresh / 10);
    expect_kept(tasks, 2 * TASKS);
}

static void *cancel_after_two_sweeps(void *task)
{
    usleep(4500 * 1000);
    return AS_POINTER(co_cancel(*(co_task_t *)task));
}

TRIM_TEST(a_loop_sleeps_on_once_it_has_trimmed)
{
    uintptr_t lowest = 0;
    co_task_t task = spawn(NULL, idle_after_going_deep, &lowest);
    await_trim(&lowest);
    uint64_t wakeups = loop_stats().wakeups;
    pthread_t thread = start_thread(cancel_after_two_sweeps, &task);
    EXPECT_EQ(join(task), true);
    EXPECT_LE(loop_stats().wakeups - wakeups, 1);
    EXPECT_OK(join_thread(thread));
}

static void *take_way(void *way)
{
    return AS_POINTER(ways[AS_NUMBER(way)](park));
}

static void *idle_beside_fiber(void *lowest)
{
    return AS_POINTER(beside_suspended_fiber(park, lowest));
}

static void *idle_with_locked_page(void *lowest)
{
    go_deep(lowest);
    EXPECT_OK(mlock((void *)*(uintptr_t *)lowest, 1));
    park();
    return AS_POINTER(is_resident(*(uintptr_t *)lowest));
}

static void *idle_and_measure(void *lowest)
{
    size_t used = 0;
    idle_after_going_deep(lowest);
    return AS_POINTER(!co_stack_used(co_self(), &used) && used >= DEPTH);
}

TRIM_TEST(trimming_leaves_what_is_in_use_below_the_stack_pointer)
{
    co_task_t tasks[COUNT_OF(ways) + 4];
    uintptr_t locked, measured, shared, last = 0;
    int count = 0;
    for (; count < COUNT_OF(ways); count++)
        tasks[count] = spawn(NULL, take_way, AS_POINTER(count));
    tasks[count++] = spawn(NULL, idle_with_locked_page, &locked);
    tasks[count++] =
        spawn(&(stCoRoutineAttr_t){.flags = CO_MEASURE_STACK}, idle_and_measure, &measured);
    tasks[count++] = spawn(stack_kind(true), idle_after_going_deep, &shared);
    tasks[count++] = spawn(NULL, idle_beside_fiber, &last);
    await_trim(&last);
    expect_kept(tasks, count);
}

TRIM_TEST(workers_trim_their_idle_tasks)
{
    enum { TASKS = 64 };
    co_workers_t *workers = start_workers(2);
    co_task_t tasks[TASKS];
    static uintptr_t lowest[TASKS];
    for (int i = 0; i < TASKS; i++)
        tasks[i] = spawn_in(workers, i % 4 < 2 ? CO_PINNED : CO_MOVABLE, i % 2,
                            idle_after_going_deep, &lowest[i]);
    for (int i = 0; i < TASKS; i++)
        await_trim(&lowest[i]);
    expect_kept(tasks, TASKS);
}
