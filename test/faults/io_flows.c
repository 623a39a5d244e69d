/* Flows through the hooks: sockets, polling, and calls that go to helper threads. */
#include "loopback.h"
#include "sweep.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/uio.h>

static struct sockaddr_in address;
static int listener;

static void *echo_one_client(void *unused)
{
    int fd = accept(listener, NULL, NULL);
    /* That resets a client that was not accepted, and refuses one that has yet to connect. */
    EXPECT_OK(close(listener));
    if (!CALLED(fd))
        return unused;
    char buffer[64];
    for (ssize_t size; CALLED(size = read(fd, buffer, sizeof buffer)) && size;)
        if (!CALLED(write(fd, buffer, size)))
            break;
    EXPECT_OK(close(fd));
    return unused;
}

static void *send_and_compare(void *unused)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    bool going = CALLED(connect(fd, (struct sockaddr *)&address, sizeof address));
    for (char round = 0; going && round < 2; round++) {
        char sent[8] = {round, 'e', 'c', 'h', 'o'}, got[8];
        ssize_t size = writev(fd, (struct iovec[]){{sent, 3}, {sent + 3, 5}}, 2);
        going = CALLED(size) && CALLED(size = recv(fd, got, sizeof got, MSG_WAITALL)) &&
                COMPLETE(size == sizeof got);
        EXPECT(!going || memcmp(sent, got, sizeof got) == 0);
    }
    EXPECT_OK(close(fd));
    return unused;
}

FLOW(bytes_are_echoed_over_tcp)
{
    listener = loopback_listener(&address);
    co_task_t server = try_spawn(echo_one_client, NULL);
    if (!server) {
        EXPECT_OK(close(listener));
        return;
    }
    finish(try_spawn(send_and_compare, NULL));
    stop(server);
}

static int ends[2];

static void *by_poll(void *unused)
{
    struct pollfd fds[40];
    for (int i = 0; i < COUNT_OF(fds); i++)
        fds[i] = (struct pollfd){.fd = i ? -1 : ends[0], .events = POLLIN};
    int ready = poll(fds, COUNT_OF(fds), -1);
    EXPECT(!CALLED(ready) || (ready == 1 && fds[0].revents & POLLIN));
    return unused;
}

static void *by_pselect(void *unused)
{
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, &blocked, &before));
    fd_set set;
    FD_ZERO(&set);
    FD_SET(ends[0], &set);
    int ready = pselect(ends[0] + 1, &set, NULL, NULL, NULL, &before);
    EXPECT(!CALLED(ready) || (ready == 1 && FD_ISSET(ends[0], &set)));
    return unused;
}

static void *by_epoll(void *unused)
{
    int fd = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    EXPECT_OK(epoll_ctl(fd, EPOLL_CTL_ADD, ends[0], &event));
    int ready = epoll_wait(fd, &event, 1, -1);
    EXPECT(!CALLED(ready) || ready == 1);
    EXPECT_OK(close(fd));
    return unused;
}

FLOW(poll_select_and_epoll_wait_for_a_pipe)
{
    EXPECT_OK(pipe(ends));
    co_task_t tasks[] = {try_spawn(by_poll, NULL), try_spawn(by_pselect, NULL),
                         try_spawn(by_epoll, NULL)};
    settle();
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    for (int i = 0; i < COUNT_OF(tasks); i++)
        finish(tasks[i]);
    EXPECT_OK(close(ends[0]) || close(ends[1]));
}

static void *offload_and_sync(void *file)
{
    void *result = NULL;
    EXPECT(!PASSED(co_offload(return_arg, file, &result)) || result == file);
    int fd = (int)AS_NUMBER(file);
    if (CALLED(pwrite(fd, "x", 1, 0)))
        CALLED(fsync(fd));
    return NULL;
}

static void *wait_for_the_lock(void *path)
{
    int fd = open(path, O_RDONLY);
    if (CALLED(fd)) {
        CALLED(flock(fd, LOCK_EX));
        EXPECT_OK(close(fd));
    }
    return NULL;
}

FLOW(helper_threads_run_functions_disk_calls_and_lock_waits)
{
    char path[32];
    int fd = memfd_create("locked", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    EXPECT_OK(flock(fd, LOCK_EX));
    co_task_t locker = try_spawn(wait_for_the_lock, path);
    finish(try_spawn(offload_and_sync, AS_POINTER(fd)));
    EXPECT_OK(close(fd));
    finish(locker);
}
