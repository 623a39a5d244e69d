/* This file has the public face of the event loop, and the waits for descriptors. */
#include "co_epoll.h"

#include "base/log.h"
#include "base/sys.h"
#include "core/loop.h"
#include "core/wait.h"
#include "fd/registry.h"

#include <string.h>

/* Among more, others are likely to be ready too, and one look finds them all. */
enum { FEW_DESCRIPTORS = 4 };

stCoEpoll_t *co_get_epoll_ct(void)
{
    return (stCoEpoll_t *)env_get();
}

void co_eventloop(stCoEpoll_t *loop, pfn_co_eventloop_t callback, void *arg)
{
    env_t *env = env_peek();
    if (env && loop == (stCoEpoll_t *)env)
        loop_run(env, callback, arg);
    else
        log_line("co_eventloop ignored: the loop is %s", loop ? "another thread's" : "NULL");
}

int co_eventloop_stop(stCoEpoll_t *loop)
{
    if (!loop)
        return EINVAL;
    env_request((env_t *)loop, REQUEST_STOP);
    return 0;
}

int co_eventloop_fd(stCoEpoll_t *loop, int *fd)
{
    env_t *env = env_peek();
    if (!env || loop != (stCoEpoll_t *)env || !fd)
        return EINVAL;
    if (env->sched.source)
        return EBUSY;
    env_settle_fork();
    if (!registry_embed(env))
        return env->loop.poller ? EMFILE : ENOMEM;
    *fd = load_relaxed(&env->loop.embedded_fd);
    return 0;
}

int co_eventloop_step(stCoEpoll_t *loop)
{
    env_t *env = env_peek();
    if (!env || loop != (stCoEpoll_t *)env)
        return EINVAL;
    if (env->current != env->main || env->loop.depth)
        return EBUSY;
    loop_step(env);
    return 0;
}

static COLD int64_t retry_deadline(int64_t deadline)
{
    int64_t soon = clock_now() + REGISTRY_RETRY_INTERVAL;
    return min_of(deadline, soon);
}

/* A timeout that only marks the time to try again is no error. */
static int retry_result(const routine_t *co, int error, bool retrying)
{
    return retrying && wait_timed_out(co, error) ? 0 : error;
}

/* The caller holds the entry's lock. The store pairs with fd_retire, which takes no lock while
 * `last_env` is NULL. */
INLINE void entry_note_env(struct fd_entry *entry, env_t *env)
{
    if (unlikely(entry->last_env != env))
        store_ordered(&entry->last_env, env);
}

/* The wake of a released coroutine may have been the whole queue's. */
static void turn_abandon(routine_t *co, void *entry)
{
    registry_pass_turn(co->env, entry, FD_READERS);
    registry_pass_turn(co->env, entry, FD_WRITERS);
}

/* Takes the call out of `blocked`; or if the number was closed, moves the call to its ghost. */
static NOINLINE void use_follow(struct fd_use *use, env_t *env)
{
    struct fd_entry *entry = use->entry;
    struct fd_ghost *ghost = NULL;
    use->counted = false;
    spin_t *held = fd_lock(env, entry);
    if (entry->generation == use->generation) {
        store_relaxed(&entry->blocked, entry->blocked - 1);
    } else {
        struct fd_ghost **at = &entry->ghosts;
        while (*at && (*at)->closed_generation != use->generation)
            at = &(*at)->next;
        ghost = *at;
        if (ghost && --ghost->unclaimed == 0)
            *at = ghost->next;
    }
    spin_drop(held);
    if (!ghost)
        return;
    if (use->ghost)
        fd_ghost_release(use->ghost);
    *use = fd_use_begin(ghost->fd, fd_find(ghost->fd), use->queue);
    use->generation = ghost->generation;
    use->ghost = ghost;
}

NOINLINE bool fd_give_way(env_t *env, int fd)
{
    struct fd_entry *entry = fd_calls_outlive_close() ? NULL : fd_find(fd);
    /* fd_retire tells a vfork child's close from ours only while `last_env` is set. */
    if (entry && !load_relaxed(&entry->last_env))
        store_relaxed(&entry->last_env, env);
    uint32_t generation = entry ? load_relaxed(&entry->generation) : 0;
    wait_be_fair(env);
    return !entry || load_relaxed(&entry->generation) == generation;
}

/* The caller holds the entry's lock. Returns false if the number has been closed since the call
 * began. */
INLINE bool use_enter(struct fd_use *use, env_t *env)
{
    entry_note_env(use->entry, env);
    if (unlikely(load_ordered(&use->entry->generation) != use->generation))
        return false;
    use->counted = fd_calls_outlive_close();
    if (use->counted)
        store_relaxed(&use->entry->blocked, use->entry->blocked + 1);
    return true;
}

/* This follows a wait. Returns false if the call cannot go on, since the number has been closed. */
INLINE bool use_leave(struct fd_use *use, routine_t *co)
{
    co->wait->fd = -1;
    if (use->counted)
        use_follow(use, co->env);
    return likely(load_relaxed(&use->entry->generation) == use->generation);
}

/* The caller holds the entry's lock. Returns NULL if memory has run out. */
INLINE struct list *queue_of(const struct fd_use *use, env_t *env)
{
    if (use->queue == FD_OBSERVERS)
        return &use->entry->observers;
    struct fd_line *line = fd_line_find(use->entry, env);
    return likely(line) || (line = fd_line_add(use->entry, env)) ? &line->waiters[use->queue]
                                                                 : NULL;
}

int fd_wait_begin(struct fd_use *use, uint32_t events, const char *what, int64_t deadline)
{
    env_t *env = env_peek();
    routine_t *co = env->current;
    if (unlikely(!cleanup_push(co, turn_abandon, use->entry)))
        return ENOMEM;
    co->wait->fd = use->fd;
    int64_t until =
        registry_arm(env, use->fd, use->entry, events) ? deadline : retry_deadline(deadline);
    use->retrying = until != deadline;
    spin_t *held = fd_lock(env, use->entry);
    struct list *queue = queue_of(use, env);
    if (unlikely(!queue || !use_enter(use, env))) {
        spin_drop(held);
        return queue ? EBADF : ENOMEM;
    }
    use->woken_in = use->queue == FD_OBSERVERS ? NULL : env;
    return wait_in(env, queue, held, what, until, (void *)(uintptr_t)events);
}

int fd_wait_end(struct fd_use *use, int error)
{
    routine_t *co = env_peek()->current;
    if (unlikely(!cleanup_is_innermost(co, turn_abandon)))
        return error;
    cleanup_pop(co);
    if (!use_leave(use, co))
        return EBADF;
    return likely(!error) || error == EBADF ? 0 : retry_result(co, error, use->retrying);
}

int fd_park_until_closed(struct fd_use *use, struct waiter *waiter)
{
    env_t *env = env_peek();
    routine_t *co = env->current;
    spin_t *held = fd_lock(env, use->entry);
    bool open = use_enter(use, env);
    if (open)
        wait_enlist(&use->entry->close_waiters, held, waiter, NULL);
    spin_drop(held);
    co->wait->fd = use->fd;
    int error = open || !wait_retract(env) ? wait_park(env) : 0;
    return !use_leave(use, co) ? EBADF : error == EBADF ? 0 : error;
}

void fd_use_end_slow(struct fd_use *use)
{
    if (use->woken_in)
        registry_pass_turn(use->woken_in, use->entry, use->queue);
    if (use->ghost)
        fd_ghost_release(use->ghost);
}

int64_t fd_arm(env_t *env, int fd, uint32_t events, int64_t deadline)
{
    struct fd_entry *entry = fd_entry_of(fd);
    return entry && registry_arm(env, fd, entry, events) ? deadline : retry_deadline(deadline);
}

void fd_enlist(env_t *env, int fd, uint32_t events, struct waiter *waiter)
{
    struct fd_entry *entry = fd_find(fd);
    if (!entry)
        return;
    spin_t *held = fd_lock(env, entry);
    entry_note_env(entry, env);
    uintptr_t data = (uintptr_t)load_relaxed(&entry->generation) << 32 | events;
    wait_enlist(&entry->observers, held, waiter, (void *)data);
    spin_drop(held);
}

bool fd_was_closed(int fd, const struct waiter *waiter)
{
    return waiter->lock && load_relaxed(&fd_find(fd)->generation) != (uintptr_t)waiter->data >> 32;
}

/* poll and epoll number their events alike. */
static uint32_t events_of(const struct pollfd *fd)
{
    return (uint16_t)fd->events & (POLLIN | POLLPRI | POLLOUT | POLLRDNORM | POLLRDBAND |
                                   POLLWRNORM | POLLWRBAND | POLLRDHUP);
}

int fds_wait(env_t *env, const struct pollfd *fds, size_t count, const char *what, int64_t deadline,
             size_t *closed)
{
    routine_t *co = env->current;
    struct waiter *waiters = wait_scratch(co, max_of(count, 1) * sizeof *waiters);
    if (!waiters)
        return ENOMEM;
    if (host_move_to_loop()) {
        memset(waiters, 0, count * sizeof *waiters);
        return 0;
    }
    int64_t until = deadline;
    for (size_t i = 0; i < count; i++)
        if (fds[i].fd >= 0)
            until = fd_arm(env, fds[i].fd, events_of(&fds[i]), until);
    int error = wait_begin(env, what, until);
    if (error) {
        wait_be_fair(env);
        return error;
    }
    wait_on_many(co, waiters, count);
    for (size_t i = 0; i < count; i++)
        fd_enlist(env, fds[i].fd, events_of(&fds[i]), &waiters[i]);
    co->wait->fd = count ? fds[0].fd : -1;
    error = wait_park_for_input(env);
    co->wait->fd = -1;
    for (size_t i = 0; (!error || error == EBADF) && i < count; i++) {
        if (fd_was_closed(fds[i].fd, &waiters[i])) {
            *closed = i;
            return EBADF;
        }
    }
    return retry_result(co, error, until != deadline);
}

bool fds_are_drained(env_t *env, const struct pollfd *fds, size_t count)
{
    for (size_t i = 0; fds && i < count; i++) {
        const struct fd_entry *entry = fd_find(fds[i].fd);
        if (fds[i].events & ~(POLLIN | POLLPRI | POLLRDHUP) || !entry || !fd_is_exclusive(entry) ||
            !registry_is_drained(env, fds[i].fd, entry))
            return false;
    }
    return fds && !load_relaxed(&env->current->alerts);
}

bool fds_answer_from_event(const routine_t *co, struct pollfd *fds, size_t count)
{
    if (!co->hooks || count > FEW_DESCRIPTORS)
        return false;
    const struct waiter *waiters = co->wait->scratch;
    bool answered = false;
    for (size_t i = 0; i < count; i++) {
        /* The registration of a shared file can outlive its number. */
        const struct fd_entry *entry = fd_find(fds[i].fd);
        uint32_t heard = entry && fd_is_exclusive(entry) ? (uint32_t)(uintptr_t)waiters[i].data : 0;
        fds[i].revents =
            (short)(heard >> REGISTRY_HEARD_SHIFT & (events_of(&fds[i]) | POLLERR | POLLHUP));
        answered |= fds[i].revents != 0;
        /* A descriptor that is named twice is ready twice. */
        for (size_t j = 0; j < i; j++)
            if (fds[j].fd == fds[i].fd)
                return false;
    }
    return answered;
}

long fds_poll(env_t *env, struct pollfd *fds, size_t count, int64_t deadline)
{
    routine_t *co = env->current;
    long ready =
        deadline != AT_ONCE && fds_are_drained(env, fds, count) ? 0 : fds_poll_now(fds, count);
    while (!ready && deadline != AT_ONCE) {
        size_t closed = 0;
        int error = fds_wait(co->env, fds, count, "poll", deadline, &closed);
        if (!error && fds_answer_from_event(co, fds, count))
            return 1;
        ready = count ? fds_poll_now(fds, count) : 0;
        if (error == EBADF && ready >= 0) {
            /* By now the number may mean another file. */
            ready += !fds[closed].revents;
            fds[closed].revents = POLLNVAL;
        } else if (error && !ready) {
            return wait_timed_out(co, error) ? 0 : -error;
        }
    }
    return ready;
}

int co_poll(stCoEpoll_t *loop, struct pollfd fds[], nfds_t count, int timeout_ms)
{
    (void)loop;
    env_t *env = env_get();
    int64_t deadline = deadline_after(timeout_ms * MILLISECOND);
    return (int)sys_to_libc(env ? fds_poll(env, fds, count, deadline) : -ENOMEM);
}
