#include "fd/watch.h"

#include "base/pool.h"
#include "base/sys.h"
#include "core/handler.h"
#include "core/loop.h"
#include "core/wait.h"
#include "fd/epoll_set.h"
#include "fd/poll_set.h"

#include <sys/signalfd.h>

/* A number can be closed and reused where no hook sees it, and its registration is then gone. So a
 * wait that has heard nothing for this long has its registration checked, once. */
#define CHECK_INTERVAL (100 * MILLISECOND)
/* Among many busy descriptors, each hears less often. */
#define CHECK_INTERVAL_EACH (50 * MICROSECOND)

enum {
    FAILURE_EVENTS = EPOLLERR | EPOLLHUP,
    /* A short read can leave these behind, with no further edge to say so. */
    LINGERING_EVENTS = FAILURE_EVENTS | EPOLLRDHUP | EPOLLPRI,
    READ_EVENTS = EPOLLIN | LINGERING_EVENTS,
    WRITE_EVENTS = EPOLLOUT | FAILURE_EVENTS,
    AHEAD = 4,
};

struct watch {
    uint32_t generation;
    uint16_t events; /* registered; 0 if it is not */
    bool drained, lingering : 1;
    bool listed : 1, heard : 1; /* for the check */
    int next_listed;
};

struct watcher {
    struct poller poller;
    struct watch *watches;
    size_t watch_count;
    int first_listed;
    int signal_fd;
    struct poll_set stand_in; /* for `set`, while that cannot be opened */
    struct epoll_set set;
};

static struct watcher *watcher_of(env_t *env)
{
    return (struct watcher *)env->loop.poller;
}

/* The registration of the file that `fd` now means, or NULL. */
INLINE struct watch *watch_find(env_t *env, int fd, const struct fd_entry *entry)
{
    struct watcher *watcher = watcher_of(env);
    if (!watcher || (size_t)fd >= watcher->watch_count)
        return NULL;
    struct watch *watch = &watcher->watches[fd];
    return watch->events && watch->generation == load_relaxed(&entry->generation) ? watch : NULL;
}

static long watch_control(struct watcher *watcher, int operation, int fd)
{
    struct watch *watch = &watcher->watches[fd];
    return epoll_set_control(&watcher->set, operation, fd, watch->events,
                             (uint64_t)watch->generation << 32 | fd);
}

/* A waiter's data is the events that it wants; UINT32_MAX stands for no event in particular. Each
 * loop serves its own waiters. */
INLINE void queue_claim(env_t *env, env_t *home, struct list *queue, uint32_t events, bool all,
                        struct woken *woken)
{
    list_for_each(link, queue) {
        struct waiter *waiter = waiter_of(link);
        if (waiter->co->env != home || !(((uintptr_t)waiter->data | FAILURE_EVENTS) & events) ||
            !waiter_claim(env, waiter))
            continue;
        if (events != UINT32_MAX && !woken->first)
            waiter->data = (void *)((uintptr_t)waiter->data | events << WATCH_HEARD_SHIFT);
        woken_add(woken, waiter);
        if (!all)
            return;
    }
}

/* Returns whether the number now belongs to another loop. */
INLINE bool entry_wake(env_t *env, struct fd_entry *entry, uint32_t events, bool all)
{
    struct woken woken = {0};
    spin_t *held = fd_lock(env, entry);
    struct fd_line *line = fd_line_find(entry, env);
    if (line && events & READ_EVENTS)
        queue_claim(env, env, &line->waiters[FD_READERS], UINT32_MAX, all, &woken);
    if (line && events & WRITE_EVENTS)
        queue_claim(env, env, &line->waiters[FD_WRITERS], UINT32_MAX, all, &woken);
    queue_claim(env, env, &entry->watchers, events, true, &woken);
    bool moved = !woken.first && entry->watcher != env && (!line || fd_line_is_empty(line));
    if (moved)
        list_for_each(link, &entry->watchers)
            moved &= waiter_of(link)->co->env != env;
    spin_drop(held);
    woken_wake(env, &woken, 0);
    return moved;
}

void watch_pass_turn(env_t *home, struct fd_entry *entry, enum fd_queue queue)
{
    env_t *env = env_peek();
    struct woken woken = {0};
    spin_t *held = fd_lock(env, entry);
    struct fd_line *line = fd_line_find(entry, home);
    if (line)
        queue_claim(env, home, &line->waiters[queue], UINT32_MAX, false, &woken);
    spin_drop(held);
    woken_wake(env, &woken, 0);
}

static void wake_everyone(env_t *env)
{
    struct watcher *watcher = watcher_of(env);
    for (size_t fd = 0; fd < watcher->watch_count; fd++)
        if (watcher->watches[fd].events)
            entry_wake(env, fd_find((int)fd), UINT32_MAX, true);
}

static void watcher_free(env_t *env, bool intact)
{
    struct watcher *watcher = watcher_of(env);
    epoll_set_close(&watcher->set, env, intact);
    fd_disown(&watcher->signal_fd, intact);
    poll_set_clear(&watcher->stand_in);
    pool_free(watcher->watches, watcher->watch_count * sizeof(struct watch));
    pool_free(watcher, sizeof *watcher);
    env->loop.poller = NULL;
}

static void watcher_end(env_t *env)
{
    watcher_free(env, true);
}

/* Fetches the entry of a later event, and the first reader of a nearer one. Only a hint, so it
 * takes no lock. */
INLINE void waiters_prefetch(const struct epoll_event *event)
{
    __builtin_prefetch(&fd_find((int)(uint32_t)event[2 * AHEAD].data.u64)->lock);
    struct link *reader = load_relaxed(
        &fd_find((int)(uint32_t)event[AHEAD].data.u64)->line.waiters[FD_READERS].first);
    if (reader) {
        __builtin_prefetch(reader);
        __builtin_prefetch((char *)reader + 64);
    }
}

static void watcher_poll(env_t *env, int64_t until)
{
    struct watcher *watcher = watcher_of(env);
    int count = epoll_set_wait(&watcher->set, until);
    if (unlikely(count < 0)) {
        /* Each waiter tries again, and the first to wait makes a new set. */
        wake_everyone(env);
        watcher_free(env, false);
    }
    for (int i = 0; i < count; i++) {
        if (i + 2 * AHEAD < count)
            waiters_prefetch(&watcher->set.events[i]);
        uint32_t events = watcher->set.events[i].events;
        uint64_t data = watcher->set.events[i].data.u64;
        int fd = (int)(uint32_t)data;
        struct watch *watch = &watcher->watches[fd];
        if (unlikely(watch->generation != data >> 32))
            continue;
        watch->heard = true;
        watch->drained &= !(events & READ_EVENTS);
        watch->lingering |= (events & LINGERING_EVENTS) != 0;
        struct fd_entry *entry = fd_find(fd);
        if (unlikely(entry_wake(env, entry, events, false)) && watch_find(env, fd, entry)) {
            watch_control(watcher, EPOLL_CTL_DEL, fd);
            watch->events = 0;
        }
    }
}

static void watch_check(env_t *env, int fd)
{
    struct fd_entry *entry = fd_find(fd);
    struct watch *watch = watch_find(env, fd, entry);
    if (watch && watch_control(watcher_of(env), EPOLL_CTL_MOD, fd)) {
        watch->events = 0;
        fd_distrust(entry);
        entry_wake(env, entry, UINT32_MAX, true);
    }
}

static void watcher_tend(env_t *env, int64_t now, bool recheck)
{
    struct watcher *watcher = watcher_of(env);
    if (recheck)
        wake_everyone(env);
    if (now < watcher->poller.due)
        return;
    int64_t interval = CHECK_INTERVAL;
    for (int *at = &watcher->first_listed; *at >= 0;) {
        int fd = *at;
        struct watch *watch = &watcher->watches[fd];
        if (watch->heard) {
            watch->heard = false;
            interval += CHECK_INTERVAL_EACH;
            at = &watch->next_listed;
        } else {
            *at = watch->next_listed;
            watch->listed = false;
            watch_check(env, fd);
        }
    }
    watcher->poller.due = watcher->first_listed >= 0 ? now + interval : NEVER;
}

static void stand_in_report(int fd, uint32_t events)
{
    entry_wake(env_peek(), fd_find(fd), events, false);
}

static void stand_in_poll(env_t *env, int64_t until)
{
    poll_set_wait(&watcher_of(env)->stand_in, until, stand_in_report);
}

/* Every waiter has asked again by `due`, so after that the loop can go back to its futex. */
static void stand_in_tend(env_t *env, int64_t now, bool recheck)
{
    (void)recheck;
    if (now >= env->loop.poller->due)
        watcher_end(env);
}

static bool watcher_is_open(const struct watcher *watcher)
{
    return watcher && watcher->poller.poll == watcher_poll;
}

/* The loop's watcher, with its epoll open if that can be done. NULL if memory has run out. */
static struct watcher *watcher_get(env_t *env)
{
    struct watcher *watcher = watcher_of(env);
    if (watcher_is_open(watcher))
        return watcher;
    if (!watcher) {
        if (!(watcher = pool_alloc(sizeof *watcher)))
            return NULL;
        watcher->watches = NULL;
        watcher->watch_count = 0;
        watcher->first_listed = watcher->signal_fd = -1;
        watcher->stand_in = (struct poll_set){0};
    }
    watcher->poller = epoll_set_open(&watcher->set, env)
                          ? (struct poller){watcher_poll, watcher_tend, NEVER, watcher_end}
                          : (struct poller){stand_in_poll, stand_in_tend,
                                            deadline_after(2 * WATCH_RETRY_INTERVAL), watcher_end};
    env->loop.poller = &watcher->poller;
    return watcher;
}

bool watch_open(env_t *env)
{
    if (watcher_is_open(watcher_get(env)))
        return true;
    if (env->loop.poller)
        watcher_end(env);
    return false;
}

int watch_signal_fd(env_t *env)
{
    struct watcher *watcher = watcher_get(env);
    if (!watcher_is_open(watcher))
        return -1;
    signal_set all = ~(signal_set)0;
    if (load_relaxed(&watcher->signal_fd) < 0 &&
        fd_own(&watcher->signal_fd, sys(signalfd4, -1, &all, sizeof all, SFD_CLOEXEC)))
        fd_retire(watcher->signal_fd, false);
    return load_relaxed(&watcher->signal_fd);
}

static bool watches_reach(struct watcher *watcher, int fd)
{
    if (watcher->watches && (size_t)fd < watcher->watch_count)
        return true;
    size_t count = (size_t)1 << log2_ceiling(fd + 64);
    struct watch *watches = pool_grow(watcher->watches, watcher->watch_count * sizeof *watches,
                                      count * sizeof *watches);
    if (watches) {
        watcher->watches = watches;
        watcher->watch_count = count;
    }
    return watches;
}

static NOINLINE bool watch_register(env_t *env, int fd, struct fd_entry *entry, uint32_t events)
{
    struct watcher *watcher = watcher_get(env);
    if (watcher && !watcher_is_open(watcher))
        poll_set_add(&watcher->stand_in, fd, events);
    if (!watcher_is_open(watcher) || !watches_reach(watcher, fd))
        return false;
    struct watch *watch = &watcher->watches[fd];
    bool known = watch_find(env, fd, entry);
    uint16_t before = known ? watch->events : 0;
    /* EPOLLOUT only on demand: a Unix socket reports it whenever its peer reads. */
    watch->events = before | events | FAILURE_EVENTS | (events & EPOLLIN ? READ_EVENTS : 0);
    watch->generation = load_relaxed(&entry->generation);
    watch->drained = false;
    watch->lingering &= known;
    long error = watch_control(watcher, known ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd);
    if (error == -EEXIST || error == -ENOENT)
        error = watch_control(watcher, known ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd);
    if (error)
        watch->events = before;
    return !error;
}

bool watch_arm(env_t *env, int fd, struct fd_entry *entry, uint32_t events)
{
    struct watch *watch = watch_find(env, fd, entry);
    if (unlikely(!watch || events & ~watch->events))
        return watch_register(env, fd, entry, events);
    if (unlikely(!watch->listed)) {
        struct watcher *watcher = watcher_of(env);
        watch->listed = true;
        watch->heard = false;
        watch->next_listed = watcher->first_listed;
        watcher->first_listed = fd;
        if (watcher->poller.due == NEVER)
            watcher->poller.due = env->sched.round_began + CHECK_INTERVAL;
    }
    return true;
}

void watch_drop(env_t *env, int fd)
{
    struct fd_entry *entry = fd_find(fd);
    /* epoll forgets a file when its last descriptor closes, and not before. */
    if (entry && !fd_is_exclusive(entry) && watch_find(env, fd, entry) && !handler_in_vfork_child())
        watch_control(watcher_of(env), EPOLL_CTL_DEL, fd);
}

void watch_note_drained(env_t *env, int fd, const struct fd_entry *entry)
{
    struct watch *watch = watch_find(env, fd, entry);
    if (watch)
        watch->drained = watch->events & EPOLLIN && !watch->lingering;
}

bool watch_is_drained(env_t *env, int fd, const struct fd_entry *entry)
{
    struct watch *watch = watch_find(env, fd, entry);
    return watch && watch->drained;
}

bool watch_is_quiet(env_t *env, int fd, const struct fd_entry *entry)
{
    struct watch *watch = watch_find(env, fd, entry);
    return watch && watch->events & EPOLLIN && !watch->lingering;
}

void watch_after_fork(env_t *survivor)
{
    for (env_t *env = env_list(); env; env = env->post.next) {
        if (!env->post.in_use || !env->loop.poller)
            continue;
        if (env == survivor)
            wake_everyone(env);
        watcher_free(env, true);
    }
}
