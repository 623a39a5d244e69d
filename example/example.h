/* Error exits, arguments and loopback sockets for the examples. Copy it along with any of them. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "co_routine.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Exits unless `error`, an errno value, is 0. */
static inline void check(int error, const char *what)
{
    if (error)
        errx(EXIT_FAILURE, "%s: %s", what, strerror(error));
}

/* Exits if an _alloc call has failed. */
static inline void *allocated(void *object)
{
    if (!object)
        err(EXIT_FAILURE, "cannot allocate");
    return object;
}

/* Argument number `index` as a number up to `most`, or `fallback` if it was left out. */
static inline int number_argument(int argc, char **argv, int index, int fallback, int most)
{
    if (index >= argc)
        return fallback;
    char *end;
    long number = strtol(argv[index], &end, 10);
    if (end == argv[index] || *end || number < 0 || number > most)
        errx(2, "'%s' is not a number from 0 to %d", argv[index], most);
    return (int)number;
}

/* Returns how many descriptors the process may now have. */
static inline long raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    return sysconf(_SC_OPEN_MAX);
}

static inline struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Listens on `port`, or on any for 0, and prints which. Connections inherit TCP_NODELAY. */
static inline int listen_on_loopback(int port)
{
    struct sockaddr_in address = loopback(port);
    socklen_t length = sizeof address;
    int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ||
        bind(fd, (struct sockaddr *)&address, length) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)&address, &length))
        err(EXIT_FAILURE, "cannot listen on port %d", port);
    printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

/* The next connection, or -1 once the task is cancelled. Other failures pass: descriptors and
 * memory come back as clients leave, and the pause keeps us from spinning until then. */
static inline int next_connection(int listener)
{
    for (;;) {
        int fd = accept(listener, NULL, NULL);
        if (fd >= 0)
            return fd;
        if (co_sleep(CO_MSEC(10)) == ECANCELED)
            return -1;
    }
}

#endif
