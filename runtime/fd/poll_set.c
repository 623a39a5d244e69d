#include "fd/poll_set.h"

#include "base/clock.h"
#include "base/pool.h"
#include "base/sys.h"

#define LONGEST_SLEEP MILLISECOND

void poll_set_add(struct poll_set *set, int fd, uint32_t events)
{
    /* poll goes on reporting a state that the waiter has no use for, and the loop would spin. */
    struct pollfd one = {.fd = fd, .events = (short)events};
    if (sys(ppoll, &one, 1, &(struct timespec){0}, NULL, 0))
        return;
    if ((size_t)fd >= set->capacity) {
        size_t capacity = (size_t)1 << log2_ceiling(fd + 64);
        struct pollfd *fds = pool_grow(set->fds, set->capacity * sizeof one, capacity * sizeof one);
        if (!fds)
            return;
        set->fds = fds;
        set->capacity = capacity;
    }
    while (set->count <= (size_t)fd)
        set->fds[set->count++].fd = -1;
    set->fds[fd].fd = fd;
    set->fds[fd].events = (short)(set->fds[fd].events | events);
}

void poll_set_wait(struct poll_set *set, int64_t until, void (*report)(int fd, uint32_t events))
{
    int64_t left = until == AT_ONCE ? 0 : deadline_left(until);
    struct timespec timeout = timespec_from_ns(min_of(left, LONGEST_SLEEP));
    long ready = sys(ppoll, set->fds, set->count, &timeout, NULL, 0);
    /* ppoll refuses a list that is longer than the limit on descriptors. */
    if (ready < 0)
        sys(ppoll, NULL, 0, &timeout, NULL, 0);
    for (struct pollfd *fd = set->fds; ready > 0; fd++) {
        if (fd->revents) {
            report(fd->fd, (uint16_t)fd->revents);
            *fd = (struct pollfd){.fd = -1};
            ready--;
        }
    }
}

void poll_set_clear(struct poll_set *set)
{
    pool_free(set->fds, set->capacity * sizeof *set->fds);
    *set = (struct poll_set){0};
}
