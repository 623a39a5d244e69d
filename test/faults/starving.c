/* Memory that stays away: nothing may then block the thread, spin, or sleep for good. */
#include "inject.h"
#include "test/api/support.h"

#include <fcntl.h>

static const stCoRoutineAttr_t huge = {.stack_size = 512 * MIB};

NATIVE_TEST(the_loop_returns_when_its_last_task_gets_no_stack)
{
    limit_growth(256 * MIB);
    EXPECT_OK(co_spawn(NULL, &huge, note_arg, AS_POINTER('h')));
    capture_stderr();
    run_loop();
    EXPECT(strstr(captured_stderr(), "1 tasks got no stack"));
    EXPECT_NOTES("");
}

NATIVE_TEST(a_group_ends_when_its_last_task_gets_no_stack)
{
    co_workers_t *workers = start_workers(1);
    limit_growth(256 * MIB);
    EXPECT_OK(co_workers_spawn(workers, NULL, &huge, note_arg, AS_POINTER('h')));
    capture_stderr();
    EXPECT_OK(co_workers_destroy(workers));
    EXPECT(strstr(captured_stderr(), "1 tasks got no stack"));
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static bool raised;

static void *await_flag(void *unused)
{
    EXPECT_OK(pthread_mutex_lock(&mutex));
    while (!raised)
        EXPECT_OK(pthread_cond_wait(&cond, &mutex));
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    return unused;
}

static void *raise_flag(void *unused)
{
    EXPECT_OK(pthread_mutex_lock(&mutex));
    raised = true;
    EXPECT_OK(pthread_cond_signal(&cond));
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    return unused;
}

/* Runs two tasks that have their stacks, and can get no other memory. */
static void run_starved(pfn_co_routine_t first, pfn_co_routine_t second)
{
    co_task_t tasks[] = {spawn(NULL, sleep_usec, NULL), spawn(NULL, sleep_usec, NULL)};
    join_all(tasks, COUNT_OF(tasks));
    tasks[0] = spawn(NULL, first, NULL);
    tasks[1] = spawn(NULL, second, NULL);
    inject_faults(FAULT_ALLOCATION, 0, INT32_MAX);
    join_all(tasks, COUNT_OF(tasks));
    EXPECT(faults_injected());
}

TEST(a_condition_wait_without_memory_lets_the_signaller_run)
{
    run_starved(await_flag, raise_flag);
}

static int ends[2];

static void *read_or_be_refused(void *unused)
{
    EXPECT(read(ends[0], &(char){0}, 1) == 1 || errno == ENOMEM);
    return unused;
}

static void *write_or_be_refused(void *unused)
{
    EXPECT(write(ends[1], "x", 1) == 1 || errno == ENOMEM);
    return unused;
}

static void *receive_or_be_refused(void *unused)
{
    EXPECT(recv(ends[0], &(char){0}, 1, 0) == 1 || errno == ENOMEM);
    return unused;
}

TEST_LOOP(a_read_without_memory_neither_blocks_the_thread_nor_says_eagain, 2)
{
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    /* A number in a range that the runtime has no record of yet. */
    ends[0] = fcntl(ends[0], F_DUPFD, 600);
    EXPECT_LE(0, ends[0]);
    run_starved(_i ? receive_or_be_refused : read_or_be_refused, write_or_be_refused);
}
