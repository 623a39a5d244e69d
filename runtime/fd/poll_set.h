/* A loop sleeps on this list, with ppoll, when no descriptor is left for an epoll_set. */
#ifndef FD_POLL_SET_H
#define FD_POLL_SET_H

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

/* `fds` is indexed by descriptor, and empty when zeroed. */
struct poll_set {
    struct pollfd *fds;
    size_t count, capacity;
};

/* Asks for one report of `events` on `fd`, unless they hold already or memory has run out. */
void poll_set_add(struct poll_set *set, int fd, uint32_t events);

/* Sleeps for an event until `until`, but only briefly, since no other thread can wake it. Calls
 * report(fd, events) for each. */
void poll_set_wait(struct poll_set *set, int64_t until, void (*report)(int fd, uint32_t events));

void poll_set_clear(struct poll_set *set);

#endif
