/* The load generator. Each connection sends a request, checks every byte of the reply, and sends
 * the next. The figures are the server's CPU time for a request, and the latency. */
#include "bench/harness.h"
#include "bench/net.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_EVENTS = 1024, MAX_SAMPLES = 1 << 20, CONNECT_BATCH = 100, PATIENCE_MS = 10000 };

struct bytes {
    const char *data;
    long length;
};

static struct connection {
    int fd;
    long sent, received;
    bool awaits_room;
    int64_t started;
} *connections;

static struct bytes request, reply;
static int port, epoll;
static bool reconnect;
static long completed;
static int64_t *latencies;

static void watch(struct connection *c, int operation)
{
    net_watch(epoll, operation, c->fd, EPOLLIN | (c->awaits_room ? EPOLLOUT : 0), c - connections);
}

static void open_connection(struct connection *c)
{
    c->fd = net_connect(port);
    watch(c, EPOLL_CTL_ADD);
}

/* With a reset, since ports in TIME_WAIT would run out within a second. */
static void close_connection(struct connection *c)
{
    struct linger reset = {.l_onoff = 1};
    REQUIRE(setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0);
    close(c->fd);
}

static void send_more(struct connection *c)
{
    ssize_t length = send(c->fd, request.data + c->sent, request.length - c->sent, MSG_DONTWAIT);
    REQUIRE(length > 0 || errno == EAGAIN);
    if (length > 0)
        c->sent += length;
    if (c->awaits_room != (c->sent < request.length)) {
        c->awaits_room = !c->awaits_room;
        watch(c, EPOLL_CTL_MOD);
    }
}

static void start_request(struct connection *c)
{
    c->started = bench_clock(CLOCK_MONOTONIC);
    c->sent = c->received = 0;
    if (reconnect) {
        close_connection(c);
        open_connection(c);
    }
    send_more(c);
}

/* True once the reply is complete. */
static bool receive_more(struct connection *c)
{
    static char buffer[256 * 1024];
    ssize_t length = recv(c->fd, buffer, sizeof buffer, MSG_DONTWAIT);
    REQUIRE(length > 0 && c->received + length <= reply.length);
    REQUIRE(memcmp(buffer, reply.data + c->received, length) == 0);
    c->received += length;
    if (c->received < reply.length)
        return false;
    latencies[completed++ % MAX_SAMPLES] = bench_clock(CLOCK_MONOTONIC) - c->started;
    return true;
}

static void handle_events(bool repeat)
{
    static struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(epoll, events, MAX_EVENTS, PATIENCE_MS);
    REQUIRE(count > 0);
    for (int i = 0; i < count; i++) {
        struct connection *c = &connections[events[i].data.u32];
        if (events[i].events & EPOLLOUT)
            send_more(c);
        if ((events[i].events & ~EPOLLOUT) && receive_more(c) && repeat)
            start_request(c);
    }
}

/* Waits for replies now and then, so that the server's accept queue never overflows. */
static void connect_all(long count)
{
    for (long i = 1; i <= count; i++) {
        open_connection(&connections[i - 1]);
        start_request(&connections[i - 1]);
        while ((i % CONNECT_BATCH == 0 || i == count) && completed < i)
            handle_events(false);
    }
}

/* Starts and ends with no request under way, so the server's time is for whole requests, and a
 * connection that the server has forgotten is noticed. */
static void drive(long count, int64_t duration)
{
    completed = 0;
    for (long i = 0; i < count; i++)
        start_request(&connections[i]);
    int64_t end = bench_clock(CLOCK_MONOTONIC) + duration;
    while (bench_clock(CLOCK_MONOTONIC) < end)
        handle_events(true);
    for (long total = completed + count; completed < total;)
        handle_events(false);
}

static void measure(long server_port, pid_t server, long count)
{
    clockid_t server_clock;
    REQUIRE(clock_getcpuclockid(server, &server_clock) == 0);
    port = server_port;
    epoll = epoll_create1(0);
    connections = bench_array(count, sizeof *connections);
    latencies = bench_array(MAX_SAMPLES, sizeof *latencies);
    connect_all(count);
    drive(count, bench_duration() / 2);

    int64_t cpu = bench_clock(server_clock), start = bench_clock(CLOCK_MONOTONIC);
    drive(count, 3 * bench_duration());
    int64_t elapsed = bench_clock(CLOCK_MONOTONIC) - start;
    cpu = bench_clock(server_clock) - cpu;

    bench_print("cpu_ns", (double)cpu / completed);
    bench_print("per_cpu_second", (double)completed * SECOND / cpu);
    bench_print("per_second", (double)completed * SECOND / elapsed);
    long samples = completed < MAX_SAMPLES ? completed : MAX_SAMPLES;
    bench_print("p99_ns", bench_quantile(latencies, samples, 0.99));
    for (long i = 0; i < count; i++)
        close_connection(&connections[i]);
}

BENCH_CASE(load_echo, "PORT SERVER_PID CONNECTIONS BYTES RECONNECT")
{
    char *message = bench_array(size[3], 1);
    for (long i = 0; i < size[3]; i++)
        message[i] = (char)(i % 251);
    request = reply = (struct bytes){message, size[3]};
    reconnect = size[4];
    measure(size[0], size[1], size[2]);
}

#define VALUE "0123456789abcdef0123456789abcdef"

/* A request is a set and a get. */
BENCH_CASE(load_memcached, "PORT SERVER_PID CONNECTIONS")
{
    request.data = "set key 0 0 32 noreply\r\n" VALUE "\r\nget key\r\n";
    request.length = strlen(request.data);
    reply.data = "VALUE key 0 32\r\n" VALUE "\r\nEND\r\n";
    reply.length = strlen(reply.data);
    measure(size[0], size[1], size[2]);
}
