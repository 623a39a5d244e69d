#include "clients.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum {
    SILENCE_MS = 30000,
    FORK_INTERVAL_MS = 500,
    HOLD_UP_INTERVAL_MS = 50,
    TURNS_PER_STEP = 50,
    SOCKET_BUFFER = 32 << 10,
    CHUNK = 4096,
    FLOOD_CHUNKS = 64,
};

struct client {
    int fd; /* 0 while there is no connection */
    enum service service;
    bool deaf;   /* reads nothing until its next turn */
    bool ending; /* expects the server to close */
    bool busy;
    uint64_t seed, sent, received;
    int64_t heard_at;
};

struct totals totals;

static struct sockaddr_in server;
static struct client *clients;
static int client_count, busy_count, epoll_fd;

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static uint32_t scramble(uint64_t number)
{
    number *= 0x9e3779b97f4a7c15U;
    return (number ^ number >> 29) * 0xbf58476d1ce4e5b9U >> 32;
}

static unsigned random_below(unsigned bound)
{
    static uint64_t draws;
    return scramble(++draws) % bound;
}

static char byte_at(const struct client *client, uint64_t offset)
{
    return (char)(offset ? scramble(client->seed << 32 | offset) : client->service);
}

int small_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), size = SOCKET_BUFFER;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) ||
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size))
        err(1, "socket");
    return fd;
}

int clients_ask(enum service service)
{
    int fd = small_socket();
    if (connect(fd, (struct sockaddr *)&server, sizeof server) ||
        send(fd, &(char){service}, 1, MSG_NOSIGNAL) != 1)
        err(1, "cannot reach the server");
    return fd;
}

static void recount(struct client *client)
{
    bool busy = client->fd && !client->deaf && (client->ending || client->received < client->sent);
    if (busy && !client->busy)
        client->heard_at = now_ms();
    busy_count += busy - client->busy;
    client->busy = busy;
}

static void set_deaf(struct client *client, bool deaf)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    if (epoll_ctl(epoll_fd, deaf ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, client->fd, &event))
        err(1, "epoll_ctl");
    client->deaf = deaf;
}

static enum service choose_service(void)
{
    static const enum service rare[] = {SERVICE_COMPUTE, SERVICE_BLOCK, SERVICE_RIGHTS};
    static int64_t forked_at, held_up_at;
    if (now_ms() - held_up_at >= HOLD_UP_INTERVAL_MS) {
        held_up_at = now_ms();
        return rare[totals.hold_ups++ % (sizeof rare / sizeof *rare)];
    }
    if (now_ms() - forked_at < FORK_INTERVAL_MS)
        return random_below(8) ? SERVICE_ECHO : SERVICE_CANCEL;
    forked_at = now_ms();
    return SERVICE_FORK;
}

static void open_client(struct client *client)
{
    enum service service = choose_service();
    *client = (struct client){.fd = clients_ask(service),
                              .service = service,
                              .ending = service == SERVICE_CANCEL,
                              .seed = ++totals.connections,
                              .sent = 1};
    set_deaf(client, false);
}

/* With a reset, which also leaves no port in TIME_WAIT. */
static void drop_client(struct client *client)
{
    setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(client->fd);
    client->fd = 0;
    recount(client);
}

/* False if it did not all fit. */
static bool send_chunk(struct client *client, int size)
{
    char bytes[CHUNK];
    for (int i = 0; i < size; i++)
        bytes[i] = byte_at(client, client->sent + i);
    ssize_t sent = send(client->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && client->service != SERVICE_CANCEL)
        err(1, "connection %lu: send", client->seed);
    client->sent += sent < 0 ? 0 : sent;
    return sent == size;
}

static void act(struct client *client)
{
    unsigned dice = random_below(1000);
    send_chunk(client, 1 + (int)random_below(dice % 8 ? 128 : CHUNK));
    /* A thread with rights of its own has a kernel thread, so these must not pile up. */
    if (dice < 20 || client->service == SERVICE_RIGHTS) {
        totals.resets++;
        drop_client(client);
        open_client(client);
    } else if (dice < 22) {
        totals.slow_reads++;
        set_deaf(client, true);
        for (int i = 0; i < FLOOD_CHUNKS && send_chunk(client, CHUNK); i++)
            continue;
    } else if (dice < 24) {
        client->ending = true;
        shutdown(client->fd, SHUT_WR);
    }
}

static void take_turn(struct client *client)
{
    if (!client->fd) {
        open_client(client);
        send_chunk(client, CHUNK / 8);
    } else if (client->deaf) {
        set_deaf(client, false);
    } else if (!client->busy) {
        act(client);
    }
    recount(client);
}

static void receive(struct client *client)
{
    static char bytes[16 * CHUNK];
    ssize_t size = recv(client->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size <= 0) {
        bool cancelled = client->service == SERVICE_CANCEL && (!size || errno == ECONNRESET);
        if (!cancelled && (size || !client->ending || client->received != client->sent))
            errx(1, "connection %lu ended after %lu of %lu bytes", client->seed, client->received,
                 client->sent);
        totals.cancels += cancelled;
        drop_client(client);
        return;
    }
    totals.forks += client->service == SERVICE_FORK && !client->received;
    for (ssize_t i = 0; i < size; i++, client->received++)
        if (client->received == client->sent || bytes[i] != byte_at(client, client->received))
            errx(1, "connection %lu: byte %lu is wrong", client->seed, client->received);
    totals.bytes += size;
    client->heard_at = now_ms();
    recount(client);
}

static void receive_all(int timeout_ms)
{
    static int64_t checked_at;
    struct epoll_event events[MOST_BUSY];
    int count = epoll_wait(epoll_fd, events, MOST_BUSY, timeout_ms);
    for (int i = 0; i < count; i++)
        receive(events[i].data.ptr);
    if (now_ms() - checked_at < 1000)
        return;
    checked_at = now_ms();
    for (struct client *at = clients; at < clients + client_count; at++)
        if (at->busy && checked_at - at->heard_at > SILENCE_MS)
            errx(1, "connection %lu ('%c') has stalled after %lu of %lu bytes", at->seed,
                 at->service, at->received, at->sent);
}

void clients_begin(const struct sockaddr_in *address, int count)
{
    server = *address;
    client_count = count;
    clients = calloc(count, sizeof *clients);
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (!clients || epoll_fd < 0)
        err(1, "cannot set up");
}

void clients_step(void)
{
    for (int i = 0; i < TURNS_PER_STEP && busy_count < MOST_BUSY; i++)
        take_turn(&clients[totals.turns++ % client_count]);
    receive_all(busy_count < MOST_BUSY ? 0 : 10);
}

void clients_end(void)
{
    for (struct client *at = clients; at < clients + client_count; at++)
        if (at->fd && at->deaf)
            take_turn(at);
    while (busy_count)
        receive_all(10);
    for (struct client *at = clients; at < clients + client_count; at++)
        if (at->fd)
            drop_client(at);
}
