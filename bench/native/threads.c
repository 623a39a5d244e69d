/* Plain pthreads and processes, to be run with and without the launcher. */
#include "bench/blocking/flow.h"
#include "bench/harness.h"

#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static long turn;

/* Signals after unlocking, so that the woken thread does not block again on the mutex. */
static void take_turns(long first, long rounds)
{
    for (long mine = first; mine < 2 * rounds; mine += 2) {
        pthread_mutex_lock(&mutex);
        while (turn != mine)
            pthread_cond_wait(&turn_changed, &mutex);
        turn++;
        pthread_mutex_unlock(&mutex);
        pthread_cond_signal(&turn_changed);
    }
}

static void *take_odd_turns(void *rounds)
{
    take_turns(1, (long)rounds);
    return NULL;
}

static void cond_step(long rounds)
{
    flow_t partner;
    turn = 0;
    flow_start(&partner, take_odd_turns, (void *)rounds);
    take_turns(0, rounds);
    flow_join(partner);
    REQUIRE(turn == 2 * rounds);
}

BENCH_CASE(pthread_cond, "")
{
    bench_time(cond_step, 1);
}

static void *take_one_turn(void *unused)
{
    turn++;
    return unused;
}

static void create_step(long rounds)
{
    turn = 0;
    for (long i = 0; i < rounds; i++)
        flow_run(take_one_turn, NULL);
    REQUIRE(turn == rounds);
}

BENCH_CASE(pthread_create, "")
{
    bench_time(create_step, 1);
}

/* More than this could use up the whole machine's process ids. */
enum { MAX_KERNEL_THREADS = 5000 };
static sem_t started, released;
static atomic_long finished;

static void *wait_for_release(void *unused)
{
    REQUIRE(sem_post(&started) == 0 && sem_wait(&released) == 0);
    finished++;
    return unused;
}

/* The kernel's share is known only for the whole machine, which must be quiet. */
static long bytes_with_kernel_share(void)
{
    const char *path = "/proc/meminfo";
    long kibibytes = bench_proc_value(path, "KernelStack:") +
                     bench_proc_value(path, "PageTables:") + bench_proc_value(path, "Slab:");
    return bench_resident_bytes() + kibibytes * 1024;
}

/* STACK_BYTES is 0 for the default. */
BENCH_CASE(idle_threads, "THREADS STACK_BYTES")
{
    long count = size[0];
    pthread_t *threads = bench_array(count, sizeof *threads);
    pthread_attr_t attr;
    REQUIRE(pthread_attr_init(&attr) == 0);
    REQUIRE(size[1] == 0 || pthread_attr_setstacksize(&attr, size[1]) == 0);
    REQUIRE(sem_init(&started, 0, 0) == 0 && sem_init(&released, 0, 0) == 0);

    /* The kernel frees what an earlier process had some time after it ends. */
    usleep(500 * 1000);
    long before = bytes_with_kernel_share();
    for (long i = 0; i < count; i++) {
        if (i == MAX_KERNEL_THREADS)
            REQUIRE(bench_proc_value("/proc/self/status", "Threads:") < MAX_KERNEL_THREADS);
        REQUIRE(pthread_create(&threads[i], &attr, wait_for_release, NULL) == 0);
        REQUIRE(sem_wait(&started) == 0);
    }
    bench_print("bytes", (double)(bytes_with_kernel_share() - before) / count);

    REQUIRE(finished == 0);
    for (long i = 0; i < count; i++)
        REQUIRE(sem_post(&released) == 0);
    for (long i = 0; i < count; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    bench_print("alive", finished);
}

static void command_step(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        pid_t child;
        int status;
        REQUIRE(posix_spawnp(&child, *bench_command, NULL, NULL, bench_command, environ) == 0);
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
}

/* Times the command that follows `--`. */
BENCH_CASE(command, "")
{
    REQUIRE(bench_command && *bench_command);
    bench_time(command_step, 1);
}
