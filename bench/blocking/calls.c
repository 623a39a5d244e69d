/* Calls that need not wait, which show what a hook adds. */
#include "bench/blocking/flow.h"
#include "bench/harness.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct {
    void (*step)(long);
    long calls;
    bool hooks;
} timed;

static void *time_steps(void *unused)
{
    if (!timed.hooks)
        flow_disable_hooks();
    bench_time(timed.step, timed.calls);
    return unused;
}

static void *stay_alive(void *unused)
{
    pause();
    return unused;
}

static void time_calls(void (*step)(long), long calls, bool hooks)
{
    /* glibc and the kernel both skip atomics while a process has one thread. Native flows are
     * threads, so every build must have a second one. */
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, stay_alive, NULL) == 0);
    timed.step = step;
    timed.calls = calls;
    timed.hooks = hooks;
    flow_run(time_steps, NULL);
}

static int ends[2];

static void transfer_step(long rounds)
{
    for (long i = 0, received; i < rounds; i++) {
        REQUIRE(write(ends[1], &i, sizeof i) == sizeof i);
        REQUIRE(read(ends[0], &received, sizeof i) == sizeof i && received == i);
    }
}

BENCH_CASE(socket_call, "HOOKS")
{
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    time_calls(transfer_step, 2, size[0]);
}

BENCH_CASE(pipe_call, "HOOKS")
{
    REQUIRE(pipe(ends) == 0);
    time_calls(transfer_step, 2, size[0]);
}

/* The kernel refuses RWF_NOWAIT on a pipe that was opened by name. */
BENCH_CASE(fifo_call, "HOOKS")
{
    char path[32];
    REQUIRE(pipe(ends) == 0 && snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]) > 0);
    REQUIRE((ends[0] = open(path, O_RDONLY)) >= 0 && (ends[1] = open(path, O_WRONLY)) >= 0);
    time_calls(transfer_step, 2, size[0]);
}

static void mutex_step(long rounds)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (long i = 0; i < rounds; i++)
        REQUIRE(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
}

BENCH_CASE(mutex_call, "HOOKS")
{
    time_calls(mutex_step, 1, size[0]);
}

enum { FILE_BLOCKS = 256 };
static int file;
static long *block, block_size;

static void file_step(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        REQUIRE(lseek(file, 0, SEEK_SET) == 0);
        for (long number = 0; number < FILE_BLOCKS; number++)
            REQUIRE(read(file, block, block_size) == block_size && *block == number);
    }
}

BENCH_CASE(file_read, "BYTES HOOKS")
{
    /* Not /tmp, which is often tmpfs and has no page cache to miss. */
    char path[] = "/var/tmp/corun-bench-XXXXXX";
    file = mkstemp(path);
    REQUIRE(file >= 0 && unlink(path) == 0);
    block_size = size[0];
    REQUIRE(block_size >= (long)sizeof *block);
    block = bench_array(block_size, 1);
    for (*block = 0; *block < FILE_BLOCKS; ++*block)
        REQUIRE(write(file, block, block_size) == block_size);
    time_calls(file_step, FILE_BLOCKS, size[1]);
}
