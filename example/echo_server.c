/* Usage: echo_server [PORT]
 * Plain blocking code, with a task for each connection and one thread for all of them. */
#include "example.h"

static void *echo(void *connection)
{
    int fd = (int)(intptr_t)connection;
    char buffer[16384];
    ssize_t length;
    /* A blocking send is short only if the connection has failed. MSG_NOSIGNAL makes that an error
     * instead of SIGPIPE. */
    while ((length = recv(fd, buffer, sizeof buffer, 0)) > 0)
        if (send(fd, buffer, length, MSG_NOSIGNAL) != length)
            break;
    close(fd);
    return NULL;
}

static void *accept_connections(void *listener)
{
    int fd;
    while ((fd = next_connection(*(int *)listener)) >= 0)
        if (co_spawn(NULL, NULL, echo, (void *)(intptr_t)fd))
            close(fd);
    return NULL;
}

int main(int argc, char **argv)
{
    raise_descriptor_limit();
    int listener = listen_on_loopback(number_argument(argc, argv, 1, 0, 65535));
    check(co_spawn(NULL, NULL, accept_connections, &listener), "co_spawn");
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
}
