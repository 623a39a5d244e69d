/* Busy tasks do not keep timers, descriptors or new tasks waiting. */
#include "test/api/support.h"

#include <limits.h>
#include <stdatomic.h>

static atomic_bool stop;
static atomic_int pieces, started;
static int ends[2];

static void *yield_often(void *unused)
{
    for (int i = 0; i < 10000; i++)
        co_sched_yield();
    return unused;
}

static void *compute_in_pieces(void *usec)
{
    for (; !stop; co_sched_yield()) {
        spin_for(CO_USEC(AS_NUMBER(usec)));
        pieces++;
    }
    return NULL;
}

/* A piece is longer than any kernel's tick. A virtual machine can miss ticks, so there are several
 * tries. */
TEST(a_sleep_ends_after_one_slow_piece_however_quick_the_last_round_was)
{
    int overrun = INT_MAX;
    for (int tries = 0; tries < 5 && overrun > 3; tries++) {
        stop = false;
        pieces = 0;
        join(spawn(NULL, yield_often, NULL));
        co_task_t task = spawn(NULL, compute_in_pieces, AS_POINTER(12000));
        EXPECT_OK(co_sleep(CO_MSEC(1)));
        overrun = pieces;
        stop = true;
        join(task);
    }
    EXPECT_LE(overrun, 3);
}

static void *turn_slow(void *unused)
{
    yield_often(unused);
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    return compute_in_pieces(AS_POINTER(5000));
}

TEST(a_descriptor_is_served_soon_after_a_task_turns_slow)
{
    int chosen;
    EXPECT_OK(pipe(ends));
    co_task_t task = spawn(NULL, turn_slow, NULL);
    EXPECT_OK(co_select(&(co_case_t){.op = CO_READABLE, .fd = ends[0]}, 1, CO_FOREVER, &chosen));
    EXPECT_LE(pieces, 14);
    stop = true;
    join(task);
}

enum { CROWD = 2000 };
static co_waitgroup_t *gate;

static void *count_in(void *unused)
{
    EXPECT_OK(co_waitgroup_wait(gate, CO_FOREVER));
    if (++started == CROWD)
        stop = true;
    return unused;
}

static void *start_a_crowd(void *movable)
{
    EXPECT_OK(co_waitgroup_add(gate, movable ? 1 : 0));
    for (int i = 0; i < CROWD; i++)
        EXPECT_OK(co_spawn(NULL, &(stCoRoutineAttr_t){.flags = movable ? CO_MOVABLE : 0}, count_in,
                           NULL));
    for (int i = 0; movable && i < CROWD; i++)
        co_sched_yield();
    EXPECT_OK(co_waitgroup_add(gate, movable ? -1 : 0));
    return compute_in_pieces(AS_POINTER(250));
}

TEST_LOOP(a_busy_worker_lets_a_crowd_run_in_few_rounds, 2)
{
    EXPECT(gate = co_waitgroup_alloc());
    co_workers_t *workers = start_workers(1);
    join(spawn_in(workers, 0, 0, start_a_crowd, AS_POINTER(_i)));
    EXPECT_OK(co_workers_destroy(workers));
    EXPECT_LE(pieces, CROWD / 10);
}
