/* A shared library that knows nothing of coroutines. The program itself makes none of these calls,
 * so a linker that dropped unused hooks would show. */
#include "test/hooks/lifecycle/require.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

/* Side 0 waits for side 1, which waits for an answer. Neither can end unless its calls park. */
void plugin_talk(int side)
{
    char byte = 0;
    if (side == 1)
        REQUIRE(send(ends[1], "x", 1, 0) == 1 && poll(&(struct pollfd){ends[1], POLLIN, 0}, 1, -1));
    REQUIRE(recv(ends[side], &byte, 1, 0) == 1 && byte == 'x');
    if (side == 0)
        REQUIRE(send(ends[0], "x", 1, 0) == 1);
}

/* Linked in, this runs before the constructors of the hooks and after their destructors. */
__attribute__((constructor, destructor)) static void use_hooked_calls(void)
{
    REQUIRE(pthread_mutex_lock(&mutex) == 0);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(send(ends[1], "x", 1, 0) == 1 && recv(ends[0], &(char){0}, 1, 0) == 1);
    REQUIRE(usleep(1) == 0);
    REQUIRE(pthread_mutex_unlock(&mutex) == 0);
}
