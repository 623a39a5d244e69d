/* Usage: echo_client PORT [CONNECTIONS [ROUNDS]]
 * Holds many connections to an echo server from one thread, checks every byte and prints the rate.
 */
#include "example.h"

enum { MESSAGE_SIZE = 64, SPARE_DESCRIPTORS = 24, CONNECTING_AT_ONCE = 100 };

static int port, rounds;
static co_sem_t *may_connect; /* keeps a burst from overflowing the server's backlog */
static co_waitgroup_t *unconnected;

static void exchange(int fd, int client, int round)
{
    char sent[MESSAGE_SIZE] = "", received[MESSAGE_SIZE];
    snprintf(sent, sizeof sent, "client %d, round %d", client, round);
    if (send(fd, sent, sizeof sent, MSG_NOSIGNAL) != MESSAGE_SIZE)
        err(EXIT_FAILURE, "send");
    ssize_t length = recv(fd, received, sizeof received, MSG_WAITALL);
    if (length < 0)
        err(EXIT_FAILURE, "recv");
    if (length != MESSAGE_SIZE || memcmp(sent, received, sizeof sent) != 0)
        errx(EXIT_FAILURE, "wrong answer to '%s'", sent);
}

static void *run_client(void *number)
{
    int client = (int)(intptr_t)number;
    struct sockaddr_in server = loopback(port);

    check(co_sem_wait(may_connect, CO_FOREVER), "co_sem_wait");
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&server, sizeof server))
        err(EXIT_FAILURE, "cannot connect to port %d", port);
    exchange(fd, client, 0); /* An answer shows that the server has accepted us. */
    co_sem_post(may_connect);

    co_waitgroup_done(unconnected);
    check(co_waitgroup_wait(unconnected, CO_FOREVER), "co_waitgroup_wait");
    for (int round = 1; round <= rounds; round++)
        exchange(fd, client, round);
    close(fd);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: echo_client PORT [CONNECTIONS [ROUNDS]]");
    port = number_argument(argc, argv, 1, 0, 65535);
    long connections = number_argument(argc, argv, 2, 100, 1000000);
    rounds = number_argument(argc, argv, 3, 100, 1000000000);
    long room = raise_descriptor_limit() - SPARE_DESCRIPTORS;
    if (room > 0 && connections > room) {
        warnx("the descriptor limit (ulimit -Hn) leaves room for %ld connections", room);
        connections = room;
    }

    may_connect = allocated(co_sem_alloc(CONNECTING_AT_ONCE));
    unconnected = allocated(co_waitgroup_alloc());
    co_waitgroup_add(unconnected, (int)connections);
    for (intptr_t client = 0; client < connections; client++)
        check(co_spawn(NULL, NULL, run_client, (void *)client), "co_spawn");

    /* A wait in main runs the tasks until it is over. */
    check(co_waitgroup_wait(unconnected, CO_FOREVER), "co_waitgroup_wait");
    co_time_t start = co_now();
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    double seconds = (double)(co_now() - start) / CO_SEC(1);

    double requests = (double)connections * rounds;
    printf("%ld connections, %.0f requests in %.2f s: %.0f requests/s\n", connections, requests,
           seconds, requests / seconds);
    co_sem_free(may_connect);
    co_waitgroup_free(unconnected);
}
