/* Like a proxy shim, it takes over connections and lookups. */
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int shim_slow_lookups;

/* A lookup of "slow" ends only when the program has set the count back to 0. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    __typeof__(&getaddrinfo) next = (__typeof__(&getaddrinfo))dlsym(RTLD_NEXT, "getaddrinfo");
    if (strcmp(name, "slow") != 0 || (hints && hints->ai_flags & AI_NUMERICHOST))
        return next(name, service, hints, found);
    __atomic_add_fetch(&shim_slow_lookups, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&shim_slow_lookups, __ATOMIC_SEQ_CST))
        usleep(20000);
    return EAI_NONAME;
}

int shim_last_closed = -1;

int close(int fd)
{
    shim_last_closed = fd;
    return ((__typeof__(&close))dlsym(RTLD_NEXT, "close"))(fd);
}

/* Greets the other end, and waits for its answer. */
int connect(int fd, const struct sockaddr *address, socklen_t length)
{
    __typeof__(&connect) next = (__typeof__(&connect))dlsym(RTLD_NEXT, "connect");
    char answer;
    return next(fd, address, length) || write(fd, "?", 1) != 1 || read(fd, &answer, 1) != 1 ? -1
                                                                                            : 0;
}
