/* Memory and descriptors: running out of them, and giving them back. */
#include "support.h"

#include <malloc.h>
#include <sys/prctl.h>

enum { MOST = 100000 };

static stCoRoutine_t *crowd[MOST];

NATIVE_TEST(out_of_memory_is_an_error_and_the_program_goes_on)
{
    int count = 0, error = 0;
    limit_growth(256 * MIB);
    while (count < MOST && !(error = co_create(&crowd[count], NULL, yield_once, NULL)))
        co_resume(crowd[count++]);
    EXPECT_EQ(error, ENOMEM);
    EXPECT_LE(100, count);
    EXPECT(!co_alloc_sharestack(1000, MIB));
    EXPECT_EQ(errno, ENOMEM);
    while (count--) {
        co_resume(crowd[count]);
        co_release(crowd[count]);
    }
    start(NULL, note_arg, AS_POINTER('a'));
    EXPECT_NOTES("a");
}

static const stCoRoutineAttr_t huge = {.stack_size = 512 * MIB};

NATIVE_TEST(a_task_that_never_gets_a_stack_ends_after_a_second)
{
    limit_growth(256 * MIB);
    co_time_t begin = co_now();
    co_task_t task = spawn(&huge, note_arg, AS_POINTER('h'));
    join(spawn(NULL, note_arg, AS_POINTER('s')));
    EXPECT_EQ(co_join(task, NULL), ENOMEM);
    EXPECT_LE(CO_SEC(1), co_now() - begin);
    EXPECT_EQ(co_join(task, NULL), ESRCH);
    EXPECT_NOTES("s");
}

NATIVE_TEST(a_task_waits_for_a_stack)
{
    limit_growth(256 * MIB);
    co_task_t task = spawn(&huge, return_arg, AS_POINTER(7));
    EXPECT_EQ(co_join_timed(task, NULL, CO_MSEC(20)), ETIMEDOUT);
    limit_growth(-1);
    EXPECT_EQ(join(task), 7);
}

NATIVE_TEST(tasks_take_no_stack_until_they_run_and_free_themselves)
{
    limit_growth(256 * MIB);
    for (int batch = 1; batch <= 20; batch++) {
        for (int i = 0; i < MOST; i++)
            EXPECT_OK(co_spawn(NULL, NULL, return_arg, NULL));
        run_loop();
        EXPECT_EQ(loop_stats().tasks, batch * MOST);
    }
}

static void *dirty_stack_and_sleep(void *duration)
{
    volatile char bytes[64 * KIB];
    for (size_t i = 0; i < sizeof bytes; i += 512)
        bytes[i] = 1;
    EXPECT_OK(co_sleep(CO_MSEC(AS_NUMBER(duration))));
    return AS_POINTER(bytes[0] - 1);
}

NATIVE_TEST_LOOP(stack_memory_goes_back_within_two_seconds_of_a_burst, 2)
{
    enum { BURST = 2000, BURST_KIB = BURST * 64 };
    co_workers_t *workers = _i ? start_workers(2) : NULL;
    static co_task_t tasks[BURST];
    long before = process_status("VmRSS");
    for (int i = 0; i < BURST; i++)
        tasks[i] = workers ? spawn_in(workers, 0, 0, dirty_stack_and_sleep, AS_POINTER(300))
                           : spawn(NULL, dirty_stack_and_sleep, AS_POINTER(300));
    join_all(tasks, BURST);
    EXPECT_LE(BURST_KIB / 4, process_status("VmHWM") - before);
    EXPECT_OK(co_sleep(CO_SEC(2)));
    EXPECT_LE(process_status("VmRSS") - before, BURST_KIB / 16);
}

static pthread_key_t key;
static int destroyed;

static void count_destruction(void *unused)
{
    (void)unused;
    destroyed++;
}

static void *own_a_value_and_sleep(void *unused)
{
    EXPECT_OK(co_setspecific_owned(key, &destroyed, count_destruction));
    dirty_stack_and_sleep(AS_POINTER(3600000));
    return unused;
}

static void *leave_everything_behind(void *unused)
{
    for (int i = 0; i < 5; i++) {
        start(stack_kind(i % 2), own_a_value_and_sleep, NULL);
        EXPECT_OK(co_spawn(NULL, stack_kind(i % 2), own_a_value_and_sleep, NULL));
        start(NULL, yield_once, NULL);
        create(NULL, return_arg, NULL);
    }
    EXPECT_OK(co_sleep(CO_USEC(100)));
    settle();
    EXPECT_OK(co_spawn(NULL, NULL, return_arg, NULL));
    return unused;
}

TEST(a_thread_that_ends_frees_all_it_had)
{
    /* The kernel may give libc's thread stacks and arenas huge pages at any moment. */
    if (is_native())
        EXPECT_OK(prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL));
    EXPECT_OK(pthread_key_create(&key, NULL));
    for (int i = 0; i < 3; i++)
        on_thread(leave_everything_behind, NULL);
    int descriptors = open_descriptors(), threads = scaled(300);
    /* Before Linux 6.2, the count of resident file pages can lag by megabytes. */
    long size = process_status("VmSize"), resident = process_status("RssAnon");
    destroyed = 0;
    for (int i = 0; i < threads; i++)
        on_thread(leave_everything_behind, NULL);
    EXPECT_EQ(destroyed, threads * 10);
    EXPECT_EQ(open_descriptors(), descriptors);
    EXPECT_OK(co_free_sharestack(stack_kind(1)->share_stack));
    if (is_native()) {
        EXPECT_LE(process_status("VmSize") - size, 2 * KIB);
        EXPECT_LE(process_status("RssAnon") - resident, KIB);
    }
}

static co_chan_t *chan;
static co_mutex_t *mutex;

static void *trade(void *sends)
{
    long value = 0;
    co_case_t one = {.op = sends ? CO_SEND : CO_RECV, .chan = chan, .element = &value};
    for (int chosen; co_select(&one, 1, HOUR, &chosen) == 0;) {
        EXPECT_OK(co_mutex_lock(mutex, HOUR));
        co_sched_yield();
        EXPECT_OK(co_mutex_unlock(mutex));
    }
    return NULL;
}

static void run_until_switches(uint64_t count)
{
    while (loop_stats().switches < count)
        co_sched_yield();
}

NATIVE_TEST_LOOP(waiting_needs_no_more_memory_as_time_goes_on, 2)
{
    skip_unless(!runner_uses_threads(), "a process whose threads are the kernel's");
    chan = co_chan_alloc(sizeof(long), 0);
    mutex = co_mutex_alloc();
    co_task_t tasks[] = {spawn(STACKS, trade, chan), spawn(STACKS, trade, NULL)};
    run_until_switches(10000);
    long size = process_status("VmSize");
    size_t heap = mallinfo2().uordblks;
    run_until_switches(1000000);
    EXPECT_EQ(process_status("VmSize"), size);
    EXPECT_EQ(mallinfo2().uordblks, heap);
    EXPECT_OK(co_chan_close(chan));
    join_all(tasks, COUNT_OF(tasks));
}
