/* Name lookup runs libc's own resolver on a helper, so that nsswitch.conf holds. A lookup works on
 * copies of its arguments, so a coroutine that is cancelled need not wait for it. */
#include "hook/hook.h"
#include "io/helper.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

struct lookup {
    struct job job;
    void *key; /* a name or an address */
    char *service;
    socklen_t key_size;
    int number; /* the address family, or the flags */
    bool has_hints;
    struct addrinfo hints, *addresses;
    struct hostent host, *found;
    int result, error, host_error;
    size_t sizes[2]; /* of the answers, which follow each other */
    char answers[] __attribute__((aligned(16)));
};

static void lookup_free(struct job *job)
{
    struct lookup *lookup = (struct lookup *)job;
    if (lookup->addresses)
        freeaddrinfo(lookup->addresses);
    free(lookup->key);
    free(lookup->service);
    free(lookup);
}

/* Returns the finished lookup, or sets errno and returns NULL. */
static struct lookup *lookup_run(struct lookup wanted, void (*run)(struct job *))
{
    struct lookup *lookup = malloc(sizeof *lookup + wanted.sizes[0] + wanted.sizes[1]);
    if (!lookup)
        return NULL;
    *lookup = wanted;
    lookup->job = (struct job){.lane = LANE_LOOKUP, .run = run, .discard = lookup_free};
    lookup->key = wanted.key ? malloc(wanted.key_size + 1) : NULL;
    lookup->service = wanted.service ? strdup(wanted.service) : NULL;
    if (!lookup->key != !wanted.key || !lookup->service != !wanted.service) {
        lookup_free(&lookup->job);
        errno = ENOMEM;
        return NULL;
    }
    if (wanted.key)
        memcpy(lookup->key, wanted.key, wanted.key_size);
    int error = job_run(&lookup->job, "lookup", NULL);
    if (error || lookup->error)
        sys_set_errno(error ? -error : -lookup->error);
    return error ? NULL : lookup;
}

static socklen_t name_size(const char *name)
{
    return name ? strlen(name) + 1 : 0;
}

static void run_getaddrinfo(struct job *job)
{
    struct lookup *self = (struct lookup *)job;
    self->result = REAL(getaddrinfo)(self->key, self->service,
                                     self->has_hints ? &self->hints : NULL, &self->addresses);
    self->error = self->result == EAI_SYSTEM ? errno : 0;
}

EXPORT int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **addresses)
{
    if (!io_parks())
        return REAL(getaddrinfo)(name, service, hints, addresses);
    /* Numbers need no helper. */
    struct addrinfo numeric =
        hints ? *hints : (struct addrinfo){.ai_flags = AI_V4MAPPED | AI_ADDRCONFIG};
    numeric.ai_flags |= AI_NUMERICHOST | AI_NUMERICSERV;
    if (!REAL(getaddrinfo)(name, service, &numeric, addresses))
        return 0;

    struct lookup wanted = {.key = (void *)name,
                            .key_size = name_size(name),
                            .service = (char *)service,
                            .has_hints = hints};
    if (hints)
        wanted.hints = *hints;
    struct lookup *lookup = lookup_run(wanted, run_getaddrinfo);
    if (!lookup)
        return EAI_SYSTEM;
    int result = lookup->result;
    if (!result)
        *addresses = lookup->addresses;
    lookup->addresses = NULL;
    lookup_free(&lookup->job);
    return result;
}

static void run_getnameinfo(struct job *job)
{
    struct lookup *self = (struct lookup *)job;
    char *host = self->answers, *service = host + self->sizes[0];
    self->result =
        REAL(getnameinfo)(self->key, self->key_size, self->sizes[0] ? host : NULL, self->sizes[0],
                          self->sizes[1] ? service : NULL, self->sizes[1], self->number);
    self->error = self->result == EAI_SYSTEM ? errno : 0;
}

EXPORT int getnameinfo(const struct sockaddr *address, socklen_t size, char *host,
                       socklen_t host_size, char *service, socklen_t service_size, int flags)
{
    bool numeric = (!host || flags & NI_NUMERICHOST) && (!service || flags & NI_NUMERICSERV);
    if (!io_parks() || numeric)
        return REAL(getnameinfo)(address, size, host, host_size, service, service_size, flags);
    struct lookup *lookup =
        lookup_run((struct lookup){.key = (void *)address,
                                   .key_size = size,
                                   .number = flags,
                                   .sizes = {host ? host_size : 0, service ? service_size : 0}},
                   run_getnameinfo);
    if (!lookup)
        return EAI_SYSTEM;
    int result = lookup->result;
    if (!result && host && host_size)
        strcpy(host, lookup->answers);
    if (!result && service && service_size)
        strcpy(service, lookup->answers + lookup->sizes[0]);
    lookup_free(&lookup->job);
    return result;
}

static void run_by_name(struct job *job)
{
    struct lookup *self = (struct lookup *)job;
    self->result = REAL(gethostbyname2_r)(self->key, self->number, &self->host, self->answers,
                                          self->sizes[0], &self->found, &self->host_error);
    self->error = self->result;
}

static void run_by_address(struct job *job)
{
    struct lookup *self = (struct lookup *)job;
    self->result =
        REAL(gethostbyaddr_r)(self->key, self->key_size, self->number, &self->host, self->answers,
                              self->sizes[0], &self->found, &self->host_error);
    self->error = self->result;
}

/* Returns where something in the answer is, once the answer has been copied to `buffer`. */
static void *moved(const struct lookup *lookup, char *buffer, void *pointer)
{
    size_t offset = (uintptr_t)pointer - (uintptr_t)lookup->answers;
    return offset < lookup->sizes[0] ? buffer + offset : pointer;
}

static char **list_moved(struct lookup *lookup, char *buffer, char **list)
{
    for (char **item = list; *item; item++)
        *item = moved(lookup, buffer, *item);
    return moved(lookup, buffer, list);
}

static int host_lookup(void (*run)(struct job *), const void *key, socklen_t key_size, int family,
                       struct hostent *host, char *buffer, size_t size, struct hostent **found,
                       int *host_error)
{
    /* The answer holds pointers, so its copy must be aligned as it is. */
    size_t skip = min_of(-(uintptr_t)buffer % sizeof(void *), size);
    struct lookup *lookup = lookup_run(
        (struct lookup){
            .key = (void *)key, .key_size = key_size, .number = family, .sizes = {size - skip}},
        run);
    *found = NULL;
    *host_error = lookup ? lookup->host_error : NETDB_INTERNAL;
    if (!lookup)
        return errno;
    if (lookup->found) {
        buffer += skip;
        *(*found = host) = lookup->host;
        host->h_name = moved(lookup, buffer, host->h_name);
        host->h_aliases = list_moved(lookup, buffer, host->h_aliases);
        host->h_addr_list = list_moved(lookup, buffer, host->h_addr_list);
        memcpy(buffer, lookup->answers, size - skip);
    }
    int result = lookup->result;
    lookup_free(&lookup->job);
    return result;
}

#define HOST_RESULT                                                                                \
    struct hostent *host, char *buffer, size_t size, struct hostent **found, int *host_error
#define HOST_ARGUMENTS host, buffer, size, found, host_error

EXPORT int gethostbyname2_r(const char *name, int family, HOST_RESULT)
{
    return io_parks() ? host_lookup(run_by_name, name, name_size(name), family, HOST_ARGUMENTS)
                      : REAL(gethostbyname2_r)(name, family, HOST_ARGUMENTS);
}

EXPORT int gethostbyname_r(const char *name, HOST_RESULT)
{
    return io_parks() ? gethostbyname2_r(name, AF_INET, HOST_ARGUMENTS)
                      : REAL(gethostbyname_r)(name, HOST_ARGUMENTS);
}

EXPORT int gethostbyaddr_r(const void *address, socklen_t length, int family, HOST_RESULT)
{
    return io_parks() ? host_lookup(run_by_address, address, length, family, HOST_ARGUMENTS)
                      : REAL(gethostbyaddr_r)(address, length, family, HOST_ARGUMENTS);
}

static pthread_key_t host_key;
static bool host_key_made;

static void host_key_make(void)
{
    host_key_made = !pthread_key_create(&host_key, NULL);
}

/* The calls that return static storage get storage of the coroutine's own. */
static struct hostent *host_lookup_kept(void (*run)(struct job *), const void *key,
                                        socklen_t key_size, int family)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, host_key_make);
    struct hostent *found = NULL, *former = host_key_made ? co_getspecific(host_key) : NULL,
                   *host = NULL;
    int result = host_key_made ? ERANGE : ENOMEM, host_error = NETDB_INTERNAL;
    for (size_t size = 1024; result == ERANGE; size *= 2) {
        free(host);
        found = NULL;
        host = malloc(sizeof *host + size);
        result = host ? host_lookup(run, key, key_size, family, host, (char *)(host + 1), size,
                                    &found, &host_error)
                      : ENOMEM;
    }
    if (found && !co_setspecific_owned(host_key, host, free)) {
        free(former);
        return found;
    }
    free(host);
    h_errno = found ? NETDB_INTERNAL : host_error;
    return NULL;
}

EXPORT struct hostent *gethostbyname(const char *name)
{
    return io_parks() ? host_lookup_kept(run_by_name, name, name_size(name), AF_INET)
                      : REAL(gethostbyname)(name);
}

EXPORT struct hostent *gethostbyname2(const char *name, int family)
{
    return io_parks() ? host_lookup_kept(run_by_name, name, name_size(name), family)
                      : REAL(gethostbyname2)(name, family);
}

EXPORT struct hostent *gethostbyaddr(const void *address, socklen_t size, int family)
{
    return io_parks() ? host_lookup_kept(run_by_address, address, size, family)
                      : REAL(gethostbyaddr)(address, size, family);
}
