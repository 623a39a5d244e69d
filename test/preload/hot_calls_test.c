/* The calls that busy programs make, many times each. corun/sites_test.c counts their traps. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { ROUNDS = 500 };

static int ends[2];
static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t turns[2];
static int turn;

static void exchange_bytes(int fd, int epoll)
{
    char byte = 'x';
    struct iovec part = {&byte, 1};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    EXPECT(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1);
    EXPECT(send(fd, &byte, 1, 0) == 1 && poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) == 1);
    EXPECT(recv(fd, &byte, 1, 0) == 1);
    EXPECT(writev(fd, &part, 1) == 1 && epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
    EXPECT(readv(fd, &part, 1) == 1);
    EXPECT(sendmsg(fd, &message, 0) == 1 && recvmsg(fd, &message, 0) == 1 && byte == 'x');
}

static void take_turns(int side)
{
    pthread_mutex_lock(&mutex);
    while (turn != side)
        pthread_cond_wait(&cond, &mutex);
    turn = !side;
    EXPECT((side ? pthread_cond_signal : pthread_cond_broadcast)(&cond) == 0);
    sched_yield();
    pthread_mutex_unlock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    EXPECT(syscall(SYS_sched_yield) == 0);
    pthread_rwlock_unlock(&rwlock);
    EXPECT(sem_post(&turns[!side]) == 0 && sem_wait(&turns[side]) == 0);
    pthread_barrier_wait(&barrier);
}

THREAD(return_argument)
{
    return arg;
}

THREAD(make_hot_calls)
{
    int side = (int)(long)arg, epoll = epoll_create1(0);
    EXPECT(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[side], &(struct epoll_event){.events = EPOLLIN}) ==
           0);
    for (int round = 0; round < ROUNDS; round++) {
        exchange_bytes(ends[side], epoll);
        take_turns(side);
        EXPECT(close(open("/dev/null", O_RDONLY)) == 0 && usleep(1) == 0);
        EXPECT(finish(start(return_argument, ends)) == ends);
    }
    return NULL;
}

TEST(hot_calls_give_their_results_every_time)
{
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&turns[0], 0, 0);
    sem_init(&turns[1], 0, 0);
    run_threads(2, make_hot_calls);
}
