/* Many lookups that the preloaded shim keeps waiting all run at once, and another passes them. */
#include "co_routine.h"
#include "test/hooks/lifecycle/require.h"

#include <dlfcn.h>
#include <netdb.h>

enum { TIME_LIMIT_SECONDS = 30, SLOW_LOOKUPS = 200 };

static void *look_up_slowly(void *unused)
{
    struct addrinfo *found;
    REQUIRE(getaddrinfo("slow", NULL, NULL, &found) == EAI_NONAME);
    return unused;
}

static void *overtake(void *under_way)
{
    while (__atomic_load_n((int *)under_way, __ATOMIC_SEQ_CST) < SLOW_LOOKUPS)
        usleep(1000);
    struct addrinfo *found;
    REQUIRE(getaddrinfo("localhost", NULL, NULL, &found) == 0);
    freeaddrinfo(found);
    __atomic_store_n((int *)under_way, 0, __ATOMIC_SEQ_CST);
    return NULL;
}

int main(void)
{
    alarm(TIME_LIMIT_SECONDS);
    for (int i = 0; i < SLOW_LOOKUPS; i++)
        REQUIRE(co_spawn(NULL, NULL, look_up_slowly, NULL) == 0);
    REQUIRE(co_spawn(NULL, NULL, overtake, dlsym(RTLD_DEFAULT, "shim_slow_lookups")) == 0);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    return 0;
}
