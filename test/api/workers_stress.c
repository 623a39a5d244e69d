/* More workers than cores, under load. A lost wake-up shows as a timeout. */
#include "support.h"

#include <stdatomic.h>

static co_workers_t *workers;
static int worker_count;
static unsigned flags;

static const unsigned placements[] = {0, CO_MOVABLE, CO_PINNED};

/* Runs with tasks that stay where they start, that move, and that are pinned. */
#define STRESS_TEST(name)                                                                          \
    static void name(void);                                                                        \
    TEST_LOOP(workers_##name, COUNT_OF(placements))                                                \
    {                                                                                              \
        long cores = sysconf(_SC_NPROCESSORS_ONLN);                                                \
        worker_count = cores < 60 ? (int)cores + 4 : 64;                                           \
        workers = start_workers(worker_count);                                                     \
        flags = placements[_i];                                                                    \
        name();                                                                                    \
        EXPECT_OK(co_workers_destroy(workers));                                                    \
    }                                                                                              \
    static void name(void)

static co_task_t place(intptr_t number, pfn_co_routine_t fn, void *arg)
{
    return spawn_in(workers, flags, (int)(number % worker_count), fn, arg);
}

enum { CROWD = 24, OUTSIDERS = 2 };

/* Runs fn(0), fn(1) and so on: in a crowd of tasks, and on threads that have no coroutines. */
static void run_crowd(pfn_co_routine_t fn)
{
    co_task_t tasks[CROWD - OUTSIDERS];
    pthread_t threads[OUTSIDERS];
    for (int i = 0; i < OUTSIDERS; i++)
        threads[i] = start_thread(fn, AS_POINTER(i * 3));
    for (int number = 0, i = 0; number < CROWD; number++)
        if (number % 3 || number >= OUTSIDERS * 3)
            tasks[i++] = place(number, fn, AS_POINTER(number));
    join_all(tasks, COUNT_OF(tasks));
    for (int i = 0; i < OUTSIDERS; i++)
        EXPECT_OK(join_thread(threads[i]));
}

/* Not inlined, since the compiler may keep errno's address across a move. */
__attribute__((noinline)) static int swap_errno(int value)
{
    __asm__ volatile("" : : : "memory");
    int old = errno;
    errno = value;
    return old;
}

static void *wander(void *number)
{
    int home = co_worker_self(), mark = 1000 + (int)AS_NUMBER(number);
    co_task_t self = co_task_self();
    if (home >= 0 && flags == CO_PINNED)
        EXPECT_EQ(home, AS_NUMBER(number) % worker_count);
    swap_errno(mark);
    for (int turn = 0; turn < scaled(4000); turn++) {
        if (turn % 100)
            co_sched_yield();
        else
            EXPECT_OK(co_sleep(CO_USEC(50)));
        EXPECT(flags == CO_MOVABLE || co_worker_self() == home);
        EXPECT_EQ(co_task_self(), self);
        EXPECT_EQ(swap_errno(mark), mark);
    }
    return NULL;
}

STRESS_TEST(move_only_movable_tasks_and_errno_goes_along)
{
    run_crowd(wander);
}

static co_mutex_t *mutex;
static stCoCond_t *cond;
static int baton;

static void *pass_baton(void *number)
{
    for (int lap = 0; lap < scaled(60); lap++) {
        EXPECT_OK(co_mutex_lock(mutex, CO_FOREVER));
        while (baton % CROWD != AS_NUMBER(number))
            EXPECT_OK(co_cond_wait(cond, mutex, CO_FOREVER));
        int seen = baton;
        co_sched_yield();
        baton = seen + 1;
        EXPECT_OK(co_cond_broadcast(cond) || co_mutex_unlock(mutex));
    }
    return NULL;
}

STRESS_TEST(share_a_mutex_and_a_condition)
{
    mutex = co_mutex_alloc();
    cond = co_cond_alloc();
    run_crowd(pass_baton);
    EXPECT_EQ(baton, CROWD * scaled(60));
}

static co_chan_t *ring[CROWD];

static void *relay_messages(void *number)
{
    intptr_t own = AS_NUMBER(number);
    for (int sent = 0, received; sent < scaled(1000); sent++) {
        if (own == 0)
            EXPECT_OK(co_chan_send(ring[1], &sent, CO_FOREVER));
        EXPECT_OK(co_chan_recv(ring[own], &received, CO_FOREVER));
        EXPECT_EQ(received, sent);
        if (own != 0)
            EXPECT_OK(co_chan_send(ring[(own + 1) % CROWD], &received, CO_FOREVER));
    }
    return NULL;
}

STRESS_TEST(relay_messages_round_a_ring_of_channels)
{
    for (int i = 0; i < CROWD; i++)
        ring[i] = co_chan_alloc(sizeof(int), i % 2);
    run_crowd(relay_messages);
}

static int sockets[CROWD];

static void *play_ping_pong(void *number)
{
    int fd = sockets[AS_NUMBER(number)], serves = (int)AS_NUMBER(number) % 2;
    for (int sent = 0, received; sent < scaled(1000); sent++) {
        if (serves)
            EXPECT_EQ(write(fd, &sent, sizeof sent), sizeof sent);
        EXPECT_EQ(read(fd, &received, sizeof received), sizeof received);
        EXPECT_EQ(received, sent);
        if (!serves)
            EXPECT_EQ(write(fd, &sent, sizeof sent), sizeof sent);
    }
    return AS_POINTER(close(fd));
}

STRESS_TEST(do_hooked_io_with_each_other)
{
    for (int i = 0; i < CROWD; i += 2)
        EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, &sockets[i]));
    run_crowd(play_ping_pong);
}

static void *read_until_cancelled(void *unused)
{
    char byte;
    EXPECT_EQ(read(sockets[0], &byte, 1), -1);
    EXPECT_EQ(swap_errno(0), ECANCELED);
    return unused;
}

static void *cancel_and_join(void *number)
{
    static const pfn_co_routine_t victims[] = {wait_for_cancel, read_until_cancelled, return_arg};
    uint64_t seed = AS_NUMBER(number);
    for (int turn = 0; turn < scaled(400); turn++) {
        co_task_t task = place(turn, victims[random_below(&seed, 3)], AS_POINTER(turn));
        if (random_below(&seed, 2))
            EXPECT_OK(co_sleep(random_below(&seed, 50000)));
        EXPECT_OK(co_cancel(task));
        if (random_below(&seed, 4))
            EXPECT_EQ(join(task), turn);
        else
            EXPECT_OK(co_detach(task));
    }
    return NULL;
}

STRESS_TEST(cancel_join_and_detach_at_any_moment)
{
    EXPECT_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
    run_crowd(cancel_and_join);
}

static atomic_long sum;

static void *add_to_sum(void *number)
{
    sum += AS_NUMBER(number);
    return NULL;
}

static int flood_size(void)
{
    return is_native() ? 10000 : 100;
}

static void *flood(void *unused)
{
    (void)unused;
    for (int i = 1; i <= flood_size(); i++)
        EXPECT_OK(co_detach(place(i, add_to_sum, AS_POINTER(i))));
    return NULL;
}

STRESS_TEST(drop_no_task_of_a_flood)
{
    run_crowd(flood);
    long each = flood_size(), expected = CROWD * each * (each + 1) / 2;
    while (sum < expected)
        EXPECT_OK(co_sleep(CO_MSEC(1)));
    EXPECT_EQ(sum, expected);
}

STRESS_TEST(wake_for_a_task_that_comes_as_they_fall_asleep)
{
    uint64_t seed = 1;
    for (int i = 0; i < scaled(2000); i++) {
        spin_for(random_below(&seed, 1U << (8 + i % 11)));
        EXPECT_EQ(join(place(i, return_arg, AS_POINTER(i))), i);
    }
}

static void *count_leaves(void *depth)
{
    if (!depth)
        return AS_POINTER(1);
    co_task_t children[10];
    intptr_t leaves = 0;
    for (int i = 0; i < COUNT_OF(children); i++)
        children[i] = spawn(&(stCoRoutineAttr_t){.flags = flags}, count_leaves,
                            AS_POINTER(AS_NUMBER(depth) - 1));
    for (int i = 0; i < COUNT_OF(children); i++)
        leaves += join(children[i]);
    return AS_POINTER(leaves);
}

/* Breadth first, this would need 100,000 stacks at once: 400 MiB. */
TEST_LOOP(a_fork_join_tree_runs_in_little_memory, 3)
{
    workers = start_workers(_i ? 6 : 1);
    flags = _i == 2 ? CO_MOVABLE : 0;
    long before = process_status("VmRSS");
    EXPECT_EQ(join(spawn_in(workers, flags, 0, count_leaves, AS_POINTER(is_native() ? 6 : 3))),
              is_native() ? 1000000 : 1000);
    if (is_native())
        EXPECT_LE(process_status("VmHWM") - before, 100 * KIB);
    EXPECT_OK(co_workers_destroy(workers));
}

static atomic_int old_tasks_left;

static void *be_old(void *unused)
{
    co_sched_yield();
    EXPECT_OK(co_sleep(CO_USEC(100)));
    old_tasks_left--;
    return unused;
}

static void *keep_making_young_tasks(void *unused)
{
    EXPECT_OK(co_spawn(NULL, NULL, be_old, NULL));
    while (old_tasks_left)
        join(spawn(NULL, return_arg, NULL));
    return unused;
}

TEST_LOOP(young_tasks_do_not_starve_old_ones, 2)
{
    int count = _i ? 6 : 1;
    workers = start_workers(count);
    old_tasks_left = count + 1;
    for (int i = 0; i < count; i++)
        EXPECT_OK(co_detach(spawn_in(workers, CO_PINNED, i, keep_making_young_tasks, NULL)));
    EXPECT_OK(co_sleep(CO_MSEC(5)));
    join(spawn_in(workers, 0, 0, be_old, NULL));
    EXPECT_OK(co_workers_destroy(workers));
    EXPECT_EQ(old_tasks_left, 0);
}
