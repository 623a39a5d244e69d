/* Pairs of flows pass a number to and fro, in each of the ways that blocking code has. The figure
 * is for one round trip. */
#include "bench/blocking/flow.h"
#include "bench/harness.h"

#include <fcntl.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <pty.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

/* One flow's side of a pair. */
struct end {
    int in, out, epoll;
    FILE *reader, *writer;
    sem_t *arrived;
    long mailbox;
    struct end *peer;
    flow_t flow;
};

struct way {
    void (*open)(struct end *first, struct end *second);
    void (*send)(struct end *end, long number);
    long (*receive)(struct end *end);
};

static const struct way *way;
static struct end *ends;
static long pair_count, trips;

static void open_unix(struct end *first, struct end *second)
{
    int fds[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    first->in = first->out = fds[0];
    second->in = second->out = fds[1];
}

static void open_udp(struct end *first, struct end *second)
{
    struct end *both[] = {first, second};
    struct sockaddr_in addresses[2];
    for (int i = 0; i < 2; i++) {
        addresses[i] = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
        struct sockaddr *address = (struct sockaddr *)&addresses[i];
        int fd = both[i]->in = both[i]->out = socket(AF_INET, SOCK_DGRAM, 0);
        REQUIRE(bind(fd, address, sizeof addresses[i]) == 0);
        REQUIRE(getsockname(fd, address, &(socklen_t){sizeof addresses[i]}) == 0);
    }
    for (int i = 0; i < 2; i++)
        REQUIRE(connect(both[i]->in, (struct sockaddr *)&addresses[!i], sizeof addresses[i]) == 0);
}

static void open_pipes(struct end *first, struct end *second)
{
    int there[2], back[2];
    REQUIRE(pipe(there) == 0 && pipe(back) == 0);
    first->out = there[1];
    second->in = there[0];
    second->out = back[1];
    first->in = back[0];
}

/* A pipe that is opened by name is a FIFO to the kernel. */
static void reopen_by_name(int *fd, int flags)
{
    char path[32];
    REQUIRE(snprintf(path, sizeof path, "/proc/self/fd/%d", *fd) > 0);
    int named = open(path, flags);
    REQUIRE(named >= 0 && close(*fd) == 0);
    *fd = named;
}

static void open_fifos(struct end *first, struct end *second)
{
    open_pipes(first, second);
    reopen_by_name(&first->in, O_RDONLY);
    reopen_by_name(&first->out, O_WRONLY);
    reopen_by_name(&second->in, O_RDONLY);
    reopen_by_name(&second->out, O_WRONLY);
}

static void open_eventfds(struct end *first, struct end *second)
{
    first->out = second->in = eventfd(0, 0);
    second->out = first->in = eventfd(0, 0);
}

static void open_terminal(struct end *first, struct end *second)
{
    struct termios raw = {0};
    cfmakeraw(&raw);
    REQUIRE(openpty(&first->in, &second->in, NULL, &raw, NULL) == 0);
    first->out = first->in;
    second->out = second->in;
}

static int queue_new(void)
{
    char name[32];
    REQUIRE(snprintf(name, sizeof name, "/corun-bench-%d", getpid()) > 0);
    struct mq_attr one_number = {.mq_maxmsg = 1, .mq_msgsize = sizeof(long)};
    int queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &one_number);
    REQUIRE(queue >= 0 && mq_unlink(name) == 0);
    return queue;
}

static void open_queues(struct end *first, struct end *second)
{
    first->out = second->in = queue_new();
    second->out = first->in = queue_new();
}

static void semaphores_new(struct end *first, struct end *second, bool is_shared)
{
    first->arrived = mmap(NULL, 2 * sizeof(sem_t), PROT_READ | PROT_WRITE,
                          MAP_ANONYMOUS | (is_shared ? MAP_SHARED : MAP_PRIVATE), -1, 0);
    REQUIRE(first->arrived != MAP_FAILED);
    second->arrived = first->arrived + 1;
    REQUIRE(!sem_init(first->arrived, is_shared, 0) && !sem_init(second->arrived, is_shared, 0));
}

static void open_semaphores(struct end *first, struct end *second)
{
    semaphores_new(first, second, false);
}

static void open_shared_semaphores(struct end *first, struct end *second)
{
    semaphores_new(first, second, true);
}

static void send_plain(struct end *end, long number)
{
    REQUIRE(write(end->out, &number, sizeof number) == sizeof number);
}

static long receive_plain(struct end *end)
{
    long number;
    REQUIRE(read(end->in, &number, sizeof number) == sizeof number);
    return number;
}

/* An eventfd is a doorbell, and the message is in memory. */
static void send_by_eventfd(struct end *end, long number)
{
    end->peer->mailbox = number;
    send_plain(end, 1);
}

static long receive_by_eventfd(struct end *end)
{
    return receive_plain(end) * end->mailbox;
}

static long receive_after_select(struct end *end)
{
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(end->in, &readable);
    REQUIRE(select(end->in + 1, &readable, NULL, NULL, NULL) == 1);
    return receive_plain(end);
}

static long receive_after_epoll(struct end *end)
{
    struct epoll_event event = {.events = EPOLLIN};
    if (!end->epoll)
        REQUIRE(epoll_ctl(end->epoll = epoll_create1(0), EPOLL_CTL_ADD, end->in, &event) == 0);
    REQUIRE(epoll_wait(end->epoll, &event, 1, -1) == 1);
    return receive_plain(end);
}

static void send_by_stdio(struct end *end, long number)
{
    if (!end->writer)
        end->writer = fdopen(end->out, "w");
    REQUIRE(fwrite(&number, sizeof number, 1, end->writer) == 1 && fflush(end->writer) == 0);
}

static long receive_by_stdio(struct end *end)
{
    long number;
    if (!end->reader)
        end->reader = fdopen(end->in, "r");
    REQUIRE(fread(&number, sizeof number, 1, end->reader) == 1);
    return number;
}

static void send_by_semaphore(struct end *end, long number)
{
    end->peer->mailbox = number;
    REQUIRE(sem_post(end->peer->arrived) == 0);
}

static long receive_by_semaphore(struct end *end)
{
    REQUIRE(sem_wait(end->arrived) == 0);
    return end->mailbox;
}

static long receive_by_deadline(struct end *end)
{
    REQUIRE(sem_timedwait(end->arrived, &(struct timespec){.tv_sec = time(NULL) + 60}) == 0);
    return end->mailbox;
}

static void send_by_queue(struct end *end, long number)
{
    REQUIRE(mq_send(end->out, (char *)&number, sizeof number, 0) == 0);
}

static long receive_by_queue(struct end *end)
{
    long number;
    REQUIRE(mq_receive(end->in, (char *)&number, sizeof number, NULL) == sizeof number);
    return number;
}

static void *play(void *argument)
{
    struct end *end = argument;
    bool begins = end < end->peer;
    for (long number = 1; number <= trips; number++) {
        if (begins)
            way->send(end, number);
        REQUIRE(way->receive(end) == number);
        if (!begins)
            way->send(end, number);
    }
    return NULL;
}

static void play_step(long rounds)
{
    trips = rounds;
    for (long i = 0; i < 2 * pair_count; i++)
        flow_start(&ends[i].flow, play, &ends[i]);
    for (long i = 0; i < 2 * pair_count; i++)
        flow_join(ends[i].flow);
}

static void *time_pairs(void *unused)
{
    ends = bench_array(2 * pair_count, sizeof *ends);
    for (struct end *first = ends; first < ends + 2 * pair_count; first += 2) {
        first[0].peer = &first[1];
        first[1].peer = &first[0];
        way->open(&first[0], &first[1]);
    }
    bench_time(play_step, pair_count);
    return unused;
}

#define PAIRS_CASE(name, open, send, receive)                                                      \
    BENCH_CASE(name, "PAIRS")                                                                      \
    {                                                                                              \
        static const struct way its_way = {open, send, receive};                                   \
        way = &its_way;                                                                            \
        pair_count = size[0];                                                                      \
        flow_run(time_pairs, NULL);                                                                \
    }

PAIRS_CASE(unix_pairs, open_unix, send_plain, receive_plain)
PAIRS_CASE(udp_pairs, open_udp, send_plain, receive_plain)
PAIRS_CASE(pipe_pairs, open_pipes, send_plain, receive_plain)
PAIRS_CASE(fifo_pairs, open_fifos, send_plain, receive_plain)
PAIRS_CASE(eventfd_pairs, open_eventfds, send_by_eventfd, receive_by_eventfd)
PAIRS_CASE(select_pairs, open_unix, send_plain, receive_after_select)
PAIRS_CASE(epoll_pairs, open_unix, send_plain, receive_after_epoll)
PAIRS_CASE(stdio_pairs, open_unix, send_by_stdio, receive_by_stdio)
PAIRS_CASE(semaphore_pairs, open_semaphores, send_by_semaphore, receive_by_semaphore)
PAIRS_CASE(timed_pairs, open_semaphores, send_by_semaphore, receive_by_deadline)
PAIRS_CASE(shared_semaphore_pairs, open_shared_semaphores, send_by_semaphore, receive_by_semaphore)
PAIRS_CASE(terminal_pairs, open_terminal, send_plain, receive_plain)
PAIRS_CASE(queue_pairs, open_queues, send_by_queue, receive_by_queue)
