/* Threads and tasks in one program. */
#include "test/threads/support.h"

enum { CROWD = 2000, ROUNDS = 5 };

static __thread long own_value;
static co_chan_t *numbers;

static void *send_own_value(void *value)
{
    own_value = AS_NUMBER(value);
    for (int round = 0; round < ROUNDS; round++) {
        EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(1 + own_value % 7), NULL));
        EXPECT(usleep(600000000) == -1 && errno == ETIMEDOUT);
        EXPECT_OK(co_set_deadline(co_now() + HOUR, NULL));
        EXPECT_OK(co_chan_send(numbers, &own_value, CO_FOREVER));
    }
    return AS_POINTER(own_value);
}

static void *add_up(void *count)
{
    long sum = 0, number;
    for (long left = AS_NUMBER(count); left; left--, sum += number)
        EXPECT_OK(co_chan_recv(numbers, &number, CO_FOREVER));
    return AS_POINTER(sum);
}

static void crowd_run(long count, bool shares_kernel_threads)
{
    static pthread_t threads[CROWD];
    numbers = co_chan_alloc(sizeof own_value, 0);
    for (long i = 0; i < count; i++)
        threads[i] = start_thread(send_own_value, AS_POINTER(i));
    /* A busy machine makes the loops bring in some more, for a while. */
    while (shares_kernel_threads && process_status("Threads") > 8)
        EXPECT_OK(usleep(10000));
    EXPECT_EQ(join(spawn(NULL, add_up, AS_POINTER(count * ROUNDS))),
              ROUNDS * count * (count - 1) / 2);
    for (long i = 0; i < count; i++)
        EXPECT_EQ(join_thread(threads[i]), i);
}

TEST(threads_with_their_own_values_use_one_channel_and_deadlines)
{
    crowd_run(scaled(CROWD), on_thread(id_is_invented, NULL));
}

static __thread bool busy;

static void *count_in_thread_value(void *unused)
{
    for (int turn = 0; turn < 5; turn++) {
        EXPECT(!busy);
        busy = true;
        /* This is long enough for the loop to be taken over. */
        spin_for(CO_MSEC(2));
        own_value++;
        busy = false;
        EXPECT_OK(usleep(100));
    }
    return unused;
}

static void *run_three_tasks(void *first)
{
    co_task_t tasks[3];
    own_value = AS_NUMBER(first);
    for (int i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = spawn(NULL, count_in_thread_value, NULL);
    join_all(tasks, COUNT_OF(tasks));
    return AS_POINTER(own_value);
}

TEST(a_threads_tasks_share_its_variables_and_never_run_beside_each_other)
{
    pthread_t threads[4];
    for (int i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread(run_three_tasks, AS_POINTER(100 * i));
    for (int i = 0; i < COUNT_OF(threads); i++)
        EXPECT_EQ(join_thread(threads[i]), 100 * i + 15);
}

static int ends[2];

static void *write_after_a_while(void *unused)
{
    EXPECT_OK(usleep(20000));
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    return unused;
}

static void *read_a_byte(void *unused)
{
    (void)unused;
    return AS_POINTER(read(ends[0], &(char){0}, 1));
}

static void *outlast_deadline(void *unused)
{
    co_task_t reader = spawn(NULL, read_a_byte, NULL),
              writer = spawn(NULL, write_after_a_while, NULL);
    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(1), NULL));
    EXPECT_EQ(co_join(reader, NULL), ETIMEDOUT);
    EXPECT_OK(co_cancel(co_task_self()));
    co_shield(true);
    EXPECT_EQ(join(reader), 1);
    join(writer);
    return unused;
}

TEST(a_threads_limits_do_not_apply_to_its_tasks)
{
    EXPECT_OK(pipe(ends));
    on_thread(outlast_deadline, NULL);
}
