/* The least that an echo server can do: a level-triggered epoll loop with one recv and one send
 * for each request. The send blocks, which a real server could not allow, so that the loop needs no
 * state for a connection. It runs until it is killed. */
#include "bench/harness.h"
#include "bench/net.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_EVENTS = 1024 };

BENCH_CASE(epoll_echo, "PORT")
{
    static char buffer[ECHO_BUFFER];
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
            } else if (!net_echo_once(fd, buffer)) {
                close(fd);
            }
        }
    }
}
