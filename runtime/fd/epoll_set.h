/* A loop sleeps on an epoll, which holds an eventfd for nudges and a timerfd. */
#ifndef FD_EPOLL_SET_H
#define FD_EPOLL_SET_H

#include "core/routine.h"

#include <sys/epoll.h>

enum { EPOLL_SET_BATCH = 1024 };

struct epoll_set {
    int epoll_fd, timer_fd;
    int64_t timer_due;
    struct epoll_event events[EPOLL_SET_BATCH];
};

bool epoll_set_open(struct epoll_set *set, env_t *env);
/* `intact` is false if the program has closed them behind our back. */
void epoll_set_close(struct epoll_set *set, env_t *env, bool intact);

/* Registrations are edge-triggered. Returns 0 or -errno. */
long epoll_set_control(struct epoll_set *set, int operation, int fd, uint32_t events,
                       uint64_t data);

/* Makes the set have an event at `until`, or before. Returns 0 or -errno. */
long epoll_set_alarm(struct epoll_set *set, int64_t until);

/* Sleeps for an event until `until`. Returns how many of `events` are the caller's, or -1 if the
 * set is no longer intact. */
int epoll_set_wait(struct epoll_set *set, int64_t until);

#endif
