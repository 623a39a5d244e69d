/* An echo server with a flow for each connection. It runs until it is killed. */
#include "bench/blocking/flow.h"
#include "bench/harness.h"
#include "bench/net.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

static bool with_timeout, with_poll;

static void *serve(void *arg)
{
    int fd = (int)(long)arg;
    if (with_timeout) {
        struct timeval limit = {.tv_sec = 60};
        REQUIRE(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
        REQUIRE(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0);
    }
    char buffer[ECHO_BUFFER];
    do {
        if (with_poll)
            REQUIRE(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 60000) == 1);
    } while (net_echo_once(fd, buffer, 0) > 0);
    close(fd);
    return NULL;
}

static void *accept_forever(void *port)
{
    int listener = net_listen((int)(long)port);
    for (;;) {
        long fd = accept(listener, NULL, NULL);
        REQUIRE(fd >= 0);
        flow_start(NULL, serve, (void *)fd);
    }
    return NULL;
}

BENCH_CASE(echo, "PORT SOCKET_TIMEOUT POLL_FIRST")
{
    with_timeout = size[1];
    with_poll = size[2];
    flow_run(accept_forever, (void *)size[0]);
}
