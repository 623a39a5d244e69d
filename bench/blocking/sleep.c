/* Flows that do nothing but sleep, each for its own period of 100 to 200 ms. peers/tasks.go has
 * the same for Go. */
#include "bench/blocking/flow.h"
#include "bench/harness.h"

#include <stdatomic.h>

/* Only about this many sleepers read the clock, which costs a fair part of a sleep. */
enum { TIMED_SLEEPERS = 1000, MAX_SAMPLES = 100000 };

static long count;
static atomic_long *sleeps, sample_count;
static atomic_bool sampling;
static int64_t *lateness;

static void sleep_for(int64_t duration)
{
    struct timespec time = {duration / SECOND, duration % SECOND};
    REQUIRE(nanosleep(&time, NULL) == 0);
}

static void sleep_and_sample(int64_t period)
{
    int64_t due = bench_clock(CLOCK_MONOTONIC) + period;
    sleep_for(period);
    int64_t late = bench_clock(CLOCK_MONOTONIC) - due;
    REQUIRE(late >= 0);
    if (sampling && sample_count < MAX_SAMPLES - TIMED_SLEEPERS * 2)
        lateness[sample_count++] = late;
}

static void *sleep_forever(void *arg)
{
    long index = (long)arg;
    int64_t period = 100 * MILLISECOND + index * 7919 % count * (100 * MILLISECOND / count);
    bool timed = index % (count / TIMED_SLEEPERS + 1) == 0;
    for (long done = 1;; done++) {
        if (timed)
            sleep_and_sample(period);
        else
            sleep_for(period);
        atomic_store_explicit(&sleeps[index], done, memory_order_relaxed);
    }
    return NULL;
}

static long total_sleeps(void)
{
    long total = 0;
    for (long i = 0; i < count; i++)
        total += sleeps[i];
    return total;
}

static void *measure(void *unused)
{
    while (total_sleeps() < 2 * count)
        sleep_for(50 * MILLISECOND);
    long done = total_sleeps();
    int64_t cpu = bench_clock(CLOCK_PROCESS_CPUTIME_ID);
    sampling = true;
    sleep_for(200 * MILLISECOND + bench_duration());
    sampling = false;
    cpu = bench_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    done = total_sleeps() - done;
    REQUIRE(done > 0);
    bench_print("cpu_ns", (double)cpu / done);
    bench_print("late_ns", bench_quantile(lateness, sample_count, 0.5));
    return unused;
}

BENCH_CASE(sleep, "SLEEPERS")
{
    count = size[0];
    sleeps = bench_array(count, sizeof *sleeps);
    lateness = bench_array(MAX_SAMPLES, sizeof *lateness);
    for (long i = 0; i < count; i++)
        flow_start(NULL, sleep_forever, (void *)i);
    flow_run(measure, NULL);
}
