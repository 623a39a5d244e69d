/* The least that an echo server can do: a level-triggered epoll loop with one recv and one send
 * for each small request. The send blocks, which a real server could not allow, so that the loop
 * needs no state for a connection. It runs until it is killed. */
#include "bench/harness.h"
#include "bench/net.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_EVENTS = 1024 };

/* Going on while the buffer comes back full keeps a large message in the cache. Returns false once
 * the connection has ended. */
static bool echo_message(int fd)
{
    static char buffer[ECHO_BUFFER];
    ssize_t length;
    while ((length = net_echo_once(fd, buffer, MSG_DONTWAIT)) == ECHO_BUFFER)
        continue;
    return length > 0 || (length < 0 && errno == EAGAIN);
}

BENCH_CASE(epoll_echo, "PORT")
{
    static struct epoll_event events[MAX_EVENTS];
    int listener = net_listen(size[0]), epoll = epoll_create1(0);
    net_watch(epoll, EPOLL_CTL_ADD, listener, EPOLLIN, listener);
    for (;;) {
        int count = epoll_wait(epoll, events, MAX_EVENTS, -1);
        for (int i = 0; i < count; i++) {
            int fd = events[i].data.u32;
            if (fd == listener) {
                fd = accept(listener, NULL, NULL);
                net_watch(epoll, EPOLL_CTL_ADD, fd, EPOLLIN, fd);
            } else if (!echo_message(fd)) {
                close(fd);
            }
        }
    }
}
