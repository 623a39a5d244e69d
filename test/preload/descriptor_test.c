/* Several threads use one descriptor. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum { WAITERS = 4, EVENTS = 10, CONNECTS = 300 };
static int source;
static atomic_int wakes, waiting, finished;

THREAD(count_exclusive_wakes)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET | EPOLLEXCLUSIVE};
    EXPECT(!epoll_ctl(epoll, EPOLL_CTL_ADD, source, &event));
    for (;;) {
        waiting++;
        EXPECT(epoll_wait(epoll, &event, 1, -1) == 1);
        waiting--;
        wakes++;
    }
    return NULL;
}

/* An epoll whose thread has yet to fall asleep gets the event too, so a few extra wakes are
 * allowed. */
TEST(an_exclusive_event_wakes_one_epoll)
{
    pthread_t threads[WAITERS];
    source = eventfd(0, 0);
    for (int i = 0; i < WAITERS; i++)
        threads[i] = start(count_exclusive_wakes, NULL);
    for (int i = 0; i < EVENTS; i++) {
        AWAIT(waiting == WAITERS);
        sleep_ms(SETTLE_MS);
        int before = wakes;
        EXPECT(!eventfd_write(source, 1));
        AWAIT(wakes > before);
    }
    sleep_ms(SETTLE_MS);
    EXPECT(wakes < EVENTS * WAITERS / 2);
    for (int i = 0; i < WAITERS; i++) {
        EXPECT(!pthread_cancel(threads[i]));
        EXPECT(finish(threads[i]) == PTHREAD_CANCELED);
    }
}

static atomic_int connecting = -1;

THREAD(expect_no_flag)
{
    while (!finished) {
        int flags = fcntl(connecting, F_GETFL);
        EXPECT(flags < 0 || !(flags & O_NONBLOCK));
    }
    return NULL;
}

TEST(a_socket_stays_blocking_during_its_first_connect)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 1));
    EXPECT(!getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    pthread_t observer = start(expect_no_flag, NULL);
    int sockets[CONNECTS];
    for (int i = 0; i < CONNECTS; i++) {
        connecting = sockets[i] = socket(AF_INET, SOCK_STREAM, 0);
        EXPECT(!connect(sockets[i], (struct sockaddr *)&address, sizeof address));
        EXPECT(!close(accept(listener, NULL, NULL)));
    }
    finished = 1;
    finish(observer);
    for (int i = 0; i < CONNECTS; i++)
        EXPECT(!(fcntl(sockets[i], F_GETFL) & O_NONBLOCK) && !close(sockets[i]));
}
