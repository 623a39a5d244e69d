/* Tasks in a worker group. Each measurement runs inside the group, as Go's runs in a goroutine. */
#include "bench/harness.h"
#include "co_routine.h"

static co_workers_t *workers;
static long task_count;
static co_task_t *tasks;

static struct {
    void (*step)(long);
    long operations;
} timed;

static void *time_steps(void *unused)
{
    bench_time(timed.step, timed.operations);
    return unused;
}

static void time_in_group(long worker_count, long count, void (*step)(long), long operations)
{
    task_count = count;
    tasks = bench_array(count, sizeof *tasks);
    timed.step = step;
    timed.operations = operations;
    REQUIRE(co_workers_create(&workers, worker_count) == 0);
    REQUIRE(co_workers_spawn(workers, NULL, NULL, time_steps, NULL) == 0);
    REQUIRE(co_workers_destroy(workers) == 0);
}

static long join_and_sum(const co_task_t *list, long count)
{
    long sum = 0;
    for (long i = 0; i < count; i++) {
        void *result;
        REQUIRE(co_join(list[i], &result) == 0);
        sum += (long)result;
    }
    return sum;
}

/* Each task gets its index. */
static long run_batch(void *(*fn)(void *))
{
    for (long i = 0; i < task_count; i++)
        REQUIRE(co_spawn(&tasks[i], NULL, fn, (void *)i) == 0);
    return join_and_sum(tasks, task_count);
}

static long sum_below(long limit)
{
    return limit * (limit - 1) / 2;
}

static void *identity(void *value)
{
    return value;
}

static void batch_step(long rounds)
{
    for (long i = 0; i < rounds; i++)
        REQUIRE(run_batch(identity) == sum_below(task_count));
}

static long batches_in_round;

static void batches_step(long rounds)
{
    batch_step(rounds * batches_in_round);
}

static long *results;

static void *store_index(void *index)
{
    results[(long)index] = (long)index;
    return NULL;
}

static void scope_step(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        co_scope_t *scope = co_scope_alloc(NULL, 0);
        for (long i = 0; i < task_count; i++)
            REQUIRE(co_scope_spawn(scope, NULL, store_index, (void *)i, CO_FOREVER) == 0);
        REQUIRE(co_scope_wait(scope, CO_FOREVER) == 0 && co_scope_free(scope) == 0);
        long sum = 0;
        for (long i = 0; i < task_count; results[i++] = 0)
            sum += results[i];
        REQUIRE(sum == sum_below(task_count));
    }
}

/* With no workers, the tasks run on the calling thread. */
BENCH_CASE(scope, "WORKERS TASKS")
{
    task_count = size[1];
    results = bench_array(task_count, sizeof *results);
    if (size[0])
        time_in_group(size[0], task_count, scope_step, task_count);
    else
        bench_time(scope_step, task_count);
}

BENCH_CASE(batches, "WORKERS TASKS BATCH")
{
    batches_in_round = size[1] / size[2];
    time_in_group(size[0], size[2], batches_step, 1);
}

enum { FAN_OUT = 10 };
struct range {
    long first, count;
};
static struct range all_leaves;

static void *sum_range(void *arg)
{
    const struct range *range = arg;
    if (range->count == 1)
        return (void *)range->first;
    struct range parts[FAN_OUT];
    co_task_t children[FAN_OUT];
    long part = range->count / FAN_OUT;
    for (int i = 0; i < FAN_OUT; i++) {
        parts[i] = (struct range){range->first + i * part, part};
        REQUIRE(co_spawn(&children[i], NULL, sum_range, &parts[i]) == 0);
    }
    return (void *)join_and_sum(children, FAN_OUT);
}

static void skynet_step(long rounds)
{
    for (long i = 0; i < rounds; i++)
        REQUIRE((long)sum_range(&all_leaves) == sum_below(all_leaves.count));
}

/* LEAVES is a power of ten. */
BENCH_CASE(skynet, "WORKERS LEAVES")
{
    all_leaves.count = size[1];
    time_in_group(size[0], 1, skynet_step, 1);
}

/* About a millisecond of arithmetic in which each step needs the last. */
static void *churn(void *seed)
{
    uint64_t state = (uint64_t)seed + 1;
    for (int i = 0; i < 500000; i++) {
        state ^= state >> 29;
        state *= 0x9e3779b97f4a7c15;
    }
    return (void *)(state >> 32);
}

static long expected_churn;

static void compute_step(long rounds)
{
    for (long i = 0; i < rounds; i++)
        REQUIRE(run_batch(churn) == expected_churn);
}

BENCH_CASE(compute, "WORKERS TASKS")
{
    for (long i = 0; i < size[1]; i++)
        expected_churn += (long)churn((void *)i);
    time_in_group(size[0], size[1], compute_step, 1);
}

/* Pins the tasks to the workers in turn, so that they really contend. Neighbours, and so the two
 * kinds, are on different workers. */
static long run_pinned(void *(*even)(void *), void *(*odd)(void *), long rounds)
{
    for (long i = 0; i < task_count; i++) {
        stCoRoutineAttr_t attr = {.flags = CO_PINNED, .worker = i % co_workers_count(workers)};
        REQUIRE(co_workers_spawn(workers, &tasks[i], &attr, i % 2 ? odd : even, (void *)rounds) ==
                0);
    }
    return join_and_sum(tasks, task_count);
}

static co_mutex_t *mutex;
static long guarded_count;

static void *count_under_lock(void *rounds)
{
    for (long i = 0; i < (long)rounds; i++) {
        REQUIRE(co_mutex_lock(mutex, CO_FOREVER) == 0);
        guarded_count++;
        REQUIRE(co_mutex_unlock(mutex) == 0);
    }
    return NULL;
}

static void mutex_step(long rounds)
{
    guarded_count = 0;
    run_pinned(count_under_lock, count_under_lock, rounds);
    REQUIRE(guarded_count == rounds * task_count);
}

BENCH_CASE(contended_mutex, "WORKERS TASKS")
{
    mutex = co_mutex_alloc();
    REQUIRE(mutex);
    time_in_group(size[0], size[1], mutex_step, size[1]);
}

static co_chan_t *channel;

static void *produce(void *rounds)
{
    for (long i = 0; i < (long)rounds; i++)
        REQUIRE(co_chan_send(channel, &i, CO_FOREVER) == 0);
    return NULL;
}

static void *consume(void *rounds)
{
    long sum = 0, value;
    for (long i = 0; i < (long)rounds; i++) {
        REQUIRE(co_chan_recv(channel, &value, CO_FOREVER) == 0);
        sum += value;
    }
    return (void *)sum;
}

static void channel_step(long rounds)
{
    REQUIRE(run_pinned(produce, consume, rounds) == task_count / 2 * sum_below(rounds));
}

BENCH_CASE(contended_channel, "WORKERS PAIRS CAPACITY")
{
    channel = co_chan_alloc(sizeof(long), size[2]);
    REQUIRE(channel);
    time_in_group(size[0], 2 * size[1], channel_step, size[1]);
}
