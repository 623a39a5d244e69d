#include "bench/net.h"

#include "bench/harness.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static void turn_on(int fd, int level, int option)
{
    int on = 1;
    REQUIRE(setsockopt(fd, level, option, &on, sizeof on) == 0);
}

static int open_socket(int port, struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(fd >= 0);
    turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
    return fd;
}

int net_listen(int port)
{
    struct sockaddr_in address;
    int fd = open_socket(port, &address);
    const char *other = getenv("BENCH_ADDRESS");
    REQUIRE(!other || inet_aton(other, &address.sin_addr));
    turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    REQUIRE(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(listen(fd, SOMAXCONN) == 0);
    return fd;
}

int net_connect(int port)
{
    struct sockaddr_in address;
    int fd = open_socket(port, &address);
    REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

ssize_t net_echo_once(int fd, char buffer[ECHO_BUFFER], int flags)
{
    ssize_t length = recv(fd, buffer, ECHO_BUFFER, flags);
    return length > 0 && send(fd, buffer, length, 0) != length ? 0 : length;
}

void net_watch(int epoll, int operation, int fd, unsigned events, unsigned data)
{
    struct epoll_event event = {.events = events, .data.u32 = data};
    REQUIRE(epoll_ctl(epoll, operation, fd, &event) == 0);
}
