/* What a program can learn of itself, beyond what test/api/inspect.c checks. */
#include "test/api/support.h"

#include <execinfo.h>

enum { MOST_FRAMES = 32 };

static void *frames[MOST_FRAMES];

static __attribute__((noinline)) int trace_below(int depth)
{
    co_sched_yield();
    volatile int count = depth ? trace_below(depth - 1) : backtrace(frames, MOST_FRAMES);
    return count;
}

static void *trace(void *unused)
{
    int count = trace_below(3);
    /* Below the entry function lie only the runtime's entry and coctx_start. */
    EXPECT(count >= 7 && count <= 8 && frames[count - 2] == __builtin_return_address(0));
    return unused;
}

STACK_TEST(backtrace_ends_at_the_entry)
{
    co_task_t task = spawn(STACKS, trace, NULL);
    spawn(STACKS, sleep_usec, NULL);
    join(task);
}

static void *read_byte(void *fd)
{
    char byte;
    return AS_POINTER(read((int)AS_NUMBER(fd), &byte, 1));
}

static void *dump(void *unused)
{
    EXPECT_OK(co_dump(STDERR_FILENO));
    return unused;
}

STACK_TEST(a_dump_gives_the_id_name_wait_and_descriptor)
{
    int ends[2];
    char expected[128];
    stCoRoutineAttr_t attr = {.name = "two\nlines", .share_stack = _i ? STACKS->share_stack : NULL};
    EXPECT_OK(pipe(ends));
    co_task_t reader = spawn(&attr, read_byte, AS_POINTER(ends[0]));
    settle();
    (void)snprintf(expected, sizeof expected,
                   "coroutine %llu \"two?lines\": blocked on read (fd %d), 1 switches\n",
                   (unsigned long long)reader, ends[0]);
    capture_stderr();
    join(spawn(STACKS, dump, NULL));
    const char *text = captured_stderr();
    EXPECT(strstr(text, expected) && strstr(text, ": running") && count_lines(text) == 2);
}

static void *use_stack(void *bytes)
{
    volatile char *buffer = __builtin_alloca(AS_NUMBER(bytes));
    for (long i = 0; i < AS_NUMBER(bytes); i++)
        buffer[i] = 1;
    return NULL;
}

static size_t stack_used_by(const stCoRoutine_t *co)
{
    size_t bytes;
    EXPECT_OK(co_stack_used(co, &bytes));
    return bytes;
}

static void *use_less_each_time(void *bytes)
{
    use_stack(AS_POINTER(*(long *)bytes));
    *(long *)bytes /= 4;
    return NULL;
}

NATIVE_TEST(a_reset_coroutine_is_measured_afresh)
{
    long bytes = 80 * KIB;
    stCoRoutine_t *co =
        start(&(stCoRoutineAttr_t){.flags = CO_MEASURE_STACK}, use_less_each_time, &bytes);
    EXPECT(stack_used_by(co) >= 80 * KIB && stack_used_by(co) < 82 * KIB);
    co_reset(co);
    EXPECT_EQ(stack_used_by(co), 0);
    co_resume(co);
    EXPECT(stack_used_by(co) >= 20 * KIB && stack_used_by(co) < 22 * KIB);
}

static void measure_at_finish(co_event_t event, stCoRoutine_t *co, void *detail, void *bytes)
{
    (void)detail;
    if (event == CO_EVENT_FINISH)
        *(size_t *)bytes = stack_used_by(co);
}

NATIVE_TEST(a_listener_can_measure_each_task_as_it_ends)
{
    size_t bytes = 0;
    EXPECT_OK(co_set_listener(measure_at_finish, &bytes));
    for (long size = 90 * KIB; size >= 10 * KIB; size /= 3) {
        join(spawn(&(stCoRoutineAttr_t){.flags = CO_MEASURE_STACK}, use_stack, AS_POINTER(size)));
        EXPECT((long)bytes >= size && (long)bytes < size + 2 * KIB);
    }
}

/* As a blocking call does with hooks off. */
static void *block_until_reported(void *unused)
{
    co_disable_hook_sys();
    for (int i = 0; i < 1000 && lseek(STDERR_FILENO, 0, SEEK_END) == 0; i++)
        usleep(10 * 1000);
    return unused;
}

static const stCoRoutineAttr_t blocker = {.name = "blocker"};

TEST(the_watchdog_names_a_task_that_blocks_a_worker)
{
    co_task_t task;
    EXPECT_OK(co_watchdog(HOUR) || co_watchdog(CO_MSEC(10)));
    co_workers_t *workers = start_workers(2);
    capture_stderr();
    EXPECT_OK(co_workers_spawn(workers, &task, &blocker, block_until_reported, NULL));
    join(task);
    EXPECT(strstr(captured_stderr(), "\"blocker\" has held its thread for "));
    EXPECT_OK(co_workers_destroy(workers));
}

static void watch_and_block(int unused)
{
    (void)unused;
    EXPECT_OK(co_watchdog(CO_MSEC(10)));
    join(spawn(&blocker, block_until_reported, NULL));
}

NATIVE_TEST(the_watchdog_can_be_started_again_after_a_fork)
{
    EXPECT_OK(co_watchdog(CO_MSEC(10)));
    capture_stderr();
    EXPECT_OK(status_of_child(watch_and_block, 0));
    EXPECT(strstr(captured_stderr(), "blocker"));
}

static void *yield_for(void *duration)
{
    for (co_time_t end = co_now() + AS_NUMBER(duration); co_now() < end;)
        co_sched_yield();
    return NULL;
}

static void *sleep_for(void *duration)
{
    return AS_POINTER(co_sleep(AS_NUMBER(duration)));
}

TEST_LOOP(the_watchdog_spares_a_lone_task_that_yields_or_sleeps, 2)
{
    EXPECT_OK(co_watchdog(CO_MSEC(500)));
    capture_stderr();
    join(spawn(NULL, _i ? yield_for : sleep_for, AS_POINTER(CO_MSEC(900))));
    EXPECT_EQ(count_lines(captured_stderr()), 0);
}
