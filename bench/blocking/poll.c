/* One flow polls many sockets. Another writes to each in turn and waits for the answer. */
#include "bench/blocking/flow.h"
#include "bench/harness.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static struct pollfd *polled;
static int *far_ends;
static long count;

/* Ends when a far end closes. */
static void *answer(void *unused)
{
    for (;;) {
        REQUIRE(poll(polled, count, -1) == 1);
        const struct pollfd *ready = polled;
        while (!ready->revents)
            ready++;
        long number;
        if (read(ready->fd, &number, sizeof number) == 0)
            return unused;
        REQUIRE(write(ready->fd, &number, sizeof number) == sizeof number);
    }
}

static void ask_step(long rounds)
{
    for (long i = 0, number; i < rounds; i++) {
        int fd = far_ends[i * 7919 % count];
        REQUIRE(write(fd, &i, sizeof i) == sizeof i);
        REQUIRE(read(fd, &number, sizeof number) == sizeof number && number == i);
    }
}

static void *time_questions(void *unused)
{
    bench_time(ask_step, 1);
    close(far_ends[0]);
    return unused;
}

BENCH_CASE(poll, "DESCRIPTORS")
{
    count = size[0];
    polled = bench_array(count, sizeof *polled);
    far_ends = bench_array(count, sizeof *far_ends);
    for (long i = 0; i < count; i++) {
        int pair[2];
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
        polled[i] = (struct pollfd){.fd = pair[0], .events = POLLIN};
        far_ends[i] = pair[1];
    }
    flow_t poller;
    flow_start(&poller, answer, NULL);
    flow_run(time_questions, NULL);
    flow_join(poller);
}
