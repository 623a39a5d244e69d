/* These functions wait for descriptors. Each loop registers a descriptor with its epoll once,
 * edge-triggered. Only the loop reads events, so none is lost between a call that says EAGAIN and
 * the wait after it. */
#ifndef CO_EPOLL_H
#define CO_EPOLL_H

#include "core/wait.h"
#include "fd/describe.h"

/* This is one blocking call's hold on a descriptor. */
struct fd_use {
    int fd; /* It changes if the call outlives a close. */
    uint32_t generation;
    struct fd_entry *entry;
    env_t *woken_in; /* The call owes the next waiter there a turn. */
    struct fd_ghost *ghost;
    enum fd_queue queue;
    bool retrying; /* The wait ends early, since the descriptor could not be registered. */
    bool counted;  /* The entry's `blocked` includes this call. */
};

INLINE struct fd_use fd_use_begin(int fd, struct fd_entry *entry, enum fd_queue queue)
{
    return (struct fd_use){fd, load_relaxed(&entry->generation), entry, .queue = queue};
}

/* These give the others a turn now and then. They return false if `fd` was closed meanwhile: it may
 * mean another file by now, so the call must fail as a parked one would. */
bool fd_give_way(env_t *env, int fd);
INLINE bool fd_be_fair(env_t *env, int fd)
{
    return likely(++env->sched.calls_without_wait <= CALLS_PER_TURN) || fd_give_way(env, fd);
}

int fd_wait_begin(struct fd_use *use, uint32_t events, const char *what, int64_t deadline);
int fd_wait_end(struct fd_use *use, int error);

/* Parks until trying again is worthwhile. `events` are poll's. Returns 0, EBADF or a wait's error.
 * It is in pieces so that it leaves no frame on the stack, where a shared stack would copy it. */
INLINE int fd_wait(struct fd_use *use, uint32_t events, const char *what, int64_t deadline)
{
    if (host_move_to_loop())
        return 0;
    int error = fd_wait_begin(use, events, what, deadline);
    if (likely(!error))
        error = events & POLLOUT ? wait_park(env_peek()) : wait_park_for_input(env_peek());
    return fd_wait_end(use, error);
}

/* Parks a wait on many that has begun, with `waiter` as a reason that no event but a close can set
 * off. Returns as fd_wait does. */
int fd_park_until_closed(struct fd_use *use, struct waiter *waiter);

void fd_use_end_slow(struct fd_use *use);
INLINE void fd_use_end(struct fd_use *use)
{
    const struct fd_entry *entry = use->entry;
    if (unlikely(use->ghost ||
                 (use->woken_in && (load_relaxed(&entry->line.waiters[use->queue].first) ||
                                    load_relaxed(&entry->line.next)))))
        fd_use_end_slow(use);
}

/* These serve a wait on many things. Before wait_begin, fd_arm returns the deadline to use, which
 * is early if `fd` cannot be registered. After it, fd_enlist makes `events` end the wait, and a
 * close end it with EBADF. */
int64_t fd_arm(env_t *env, int fd, uint32_t events, int64_t deadline);
void fd_enlist(env_t *env, int fd, uint32_t events, struct waiter *waiter);
/* Returns whether `fd` has been closed since fd_enlist, perhaps after the wake. */
bool fd_was_closed(int fd, const struct waiter *waiter);

/* Parks until one of `fds` may be ready. Returns 0 or a wait's error; or EBADF, with the index of
 * the one that was closed in *closed. */
int fds_wait(env_t *env, const struct pollfd *fds, size_t count, const char *what, int64_t deadline,
             size_t *closed);

/* Returns true only if a look would surely find nothing. */
bool fds_are_drained(env_t *env, const struct pollfd *fds, size_t count);

/* Sets every `revents` from the event that has just ended fds_wait, and returns true if that makes
 * one descriptor ready. The event may be stale by now, so it will not do with hooks off, where a
 * read would block. */
bool fds_answer_from_event(const routine_t *co, struct pollfd *fds, size_t count);

/* This is a poll(2) that parks. Returns the count or -errno. */
long fds_poll(env_t *env, struct pollfd *fds, size_t count, int64_t deadline);

#endif
