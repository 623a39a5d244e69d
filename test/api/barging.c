/* A running coroutine may take a free mutex ahead of a waiter that has yet to wake. */
#include "support.h"

static co_mutex_t *mutex;

static void *note_under_mutex(void *letter)
{
    int error = co_mutex_lock(mutex, CO_FOREVER);
    if (error)
        return AS_POINTER(error);
    note_arg(letter);
    return AS_POINTER(co_mutex_unlock(mutex));
}

/* Queues three waiters, wakes the first, and takes the mutex ahead of it. It starts over if the
 * machine stalls for so long that nobody may barge. */
static void barge(const stCoRoutineAttr_t *attr, stCoRoutine_t *waiters[3])
{
    EXPECT((mutex = co_mutex_alloc()));
    for (int tries = 0;; tries++) {
        skip_unless(tries < 100 || is_native(),
                    "a run that starts three coroutines in a millisecond");
        EXPECT_LE(tries, 100);
        EXPECT_OK(co_mutex_lock(mutex, 0));
        for (int i = 0; i < 3; i++)
            waiters[i] = start(attr, note_under_mutex, AS_POINTER('a' + i));
        EXPECT_OK(co_mutex_unlock(mutex));
        if (!co_mutex_lock(mutex, 0))
            return;
        for (int i = 0; i < 3; i++)
            co_release(waiters[i]);
    }
}

static void expect_served(stCoRoutine_t *waiters[3], const char *letters)
{
    run_loop();
    EXPECT_NOTES(letters);
    for (int i = 0; i < 3; i++)
        co_release(waiters[i]);
    EXPECT_OK(co_mutex_free(mutex));
}

STACK_TEST(a_waiter_that_is_overtaken_keeps_its_place)
{
    stCoRoutine_t *waiters[3];
    barge(STACKS, waiters);
    settle();
    EXPECT_NOTES("");
    EXPECT_OK(co_mutex_unlock(mutex));
    EXPECT_EQ(co_mutex_free(mutex), EBUSY);
    expect_served(waiters, "abc");
}

/* The waiter gets no turn, so it is the barger that must notice the time. */
STACK_TEST(barging_stops_after_a_millisecond)
{
    stCoRoutine_t *waiters[3];
    barge(STACKS, waiters);
    int barges = 0;
    do {
        EXPECT_LE(++barges, 8);
        spin_for(CO_USEC(250));
        EXPECT_OK(co_mutex_unlock(mutex));
    } while (!co_mutex_lock(mutex, 0));
    expect_served(waiters, "abc");
}

/* The waiter is released with the mutex free or held, and before or after it has queued again. */
TEST_LOOP(a_woken_waiter_that_is_released_passes_the_wake_on, 8)
{
    stCoRoutine_t *waiters[3];
    barge(stack_kind(_i & 1), waiters);
    if (_i & 2)
        settle();
    if (_i & 4)
        EXPECT_OK(co_mutex_unlock(mutex));
    co_release(waiters[0]);
    waiters[0] = NULL;
    if (!(_i & 4))
        EXPECT_OK(co_mutex_unlock(mutex));
    expect_served(waiters, "bc");
}

STACK_TEST(a_woken_waiter_that_is_cancelled_strands_nobody)
{
    mutex = co_mutex_alloc();
    EXPECT_OK(co_mutex_lock(mutex, 0));
    co_task_t first = spawn(STACKS, note_under_mutex, AS_POINTER('a'));
    co_task_t second = spawn(STACKS, note_under_mutex, AS_POINTER('b'));
    settle();
    EXPECT_OK(co_mutex_unlock(mutex));
    bool barged = !co_mutex_lock(mutex, 0);
    EXPECT_OK(co_cancel(first));
    EXPECT_EQ(join(first), barged ? ECANCELED : 0);
    if (barged)
        EXPECT_OK(co_mutex_unlock(mutex));
    EXPECT_OK(join(second));
    EXPECT_NOTES(barged ? "b" : "ab");
    EXPECT_OK(co_mutex_free(mutex));
}

enum { TASKS = 12 };
static co_chan_t *stream;
static long total;

/* Streams numbers in pairs of tasks. The receivers add them up under the mutex, with tries and
 * timeouts that are drawn from a seed. */
static void *send_or_add(void *index)
{
    uint64_t seed = AS_NUMBER(index);
    for (long i = 0, count = scaled(4000), number; i < count; i++) {
        if (AS_NUMBER(index) % 2) {
            EXPECT_OK(co_chan_send(stream, &i, CO_FOREVER));
            continue;
        }
        EXPECT_OK(co_chan_recv(stream, &number, CO_FOREVER));
        for (int error; (error = co_mutex_lock(mutex, CO_USEC(20) * random_below(&seed, 8) - 1));)
            EXPECT_EQ(error, ETIMEDOUT);
        long before = total;
        if (!random_below(&seed, 16))
            co_sched_yield();
        total = before + number;
        EXPECT_OK(co_mutex_unlock(mutex));
    }
    return NULL;
}

TEST_LOOP(workers_lose_nothing_to_a_contended_mutex_and_channel, 2)
{
    EXPECT((mutex = co_mutex_alloc()) && (stream = co_chan_alloc(sizeof(long), 32)));
    co_workers_t *workers = start_workers(3);
    co_task_t tasks[TASKS];
    for (int i = 0; i < TASKS; i++)
        tasks[i] =
            spawn_in(workers, _i ? CO_MOVABLE : CO_PINNED, i % 3, send_or_add, AS_POINTER(i));
    join_all(tasks, TASKS);
    EXPECT_OK(co_workers_destroy(workers));
    long count = scaled(4000);
    EXPECT_EQ(total, count * (count - 1) / 2 * (TASKS / 2));
    EXPECT_OK(co_mutex_free(mutex) || co_chan_free(stream));
}
