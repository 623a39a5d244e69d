/* A task connects through the preloaded shim, and the same thread answers the shim's greeting. */
#include "co_routine.h"
#include "test/hooks/lifecycle/require.h"

#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>

enum { TIME_LIMIT_SECONDS = 30 };

static struct sockaddr_in address = {.sin_family = AF_INET};

static void *call(void *unused)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(close(fd) == 0 && *(int *)dlsym(RTLD_DEFAULT, "shim_last_closed") == fd);

    /* Past its deadline, the task must not reach the listener. */
    fd = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(co_set_deadline(1, NULL) == 0);
    REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == -1 && errno == ETIMEDOUT);
    struct sockaddr_in peer;
    REQUIRE(getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == -1);
    return unused;
}

static void *answer(void *listener)
{
    int fd = accept(*(int *)listener, NULL, NULL);
    char greeting;
    REQUIRE(read(fd, &greeting, 1) == 1 && write(fd, "!", 1) == 1);
    return NULL;
}

int main(void)
{
    alarm(TIME_LIMIT_SECONDS);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(listen(listener, 1) == 0);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    REQUIRE(co_spawn(NULL, NULL, call, NULL) == 0 && co_spawn(NULL, NULL, answer, &listener) == 0);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    return 0;
}
