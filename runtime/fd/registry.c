#include "fd/registry.h"

#include "base/pool.h"
#include "base/sys.h"
#include "core/handler.h"
#include "core/loop.h"
#include "core/wait.h"
#include "fd/epoll_set.h"
#include "fd/poll_set.h"

#include <fcntl.h>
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

struct registration {
    uint32_t generation;
    uint16_t events; /* This is 0 if the descriptor is not registered. */
    bool drained, lingering : 1;
    bool listed : 1, heard : 1; /* The periodic check uses these. */
    int next_listed;
};

struct registry {
    struct poller poller;
    struct registration *by_fd;
    size_t capacity;
    int first_listed;
    int signal_fd;
    struct poll_set stand_in; /* This replaces `set` while that cannot be opened. */
    struct epoll_set set;
};

bool registry_sees_every_close;

static struct registry *registry_of(env_t *env)
{
    return (struct registry *)env->loop.poller;
}

/* Returns the registration of the file that `fd` now means, or NULL. */
INLINE struct registration *registration_find(env_t *env, int fd, const struct fd_entry *entry)
{
    struct registry *registry = registry_of(env);
    if (!registry || (size_t)fd >= registry->capacity)
        return NULL;
    struct registration *registration = &registry->by_fd[fd];
    return registration->events && registration->generation == load_relaxed(&entry->generation)
               ? registration
               : NULL;
}

static long registration_control(struct registry *registry, int operation, int fd)
{
    struct registration *registration = &registry->by_fd[fd];
    return epoll_set_control(&registry->set, operation, fd, registration->events,
                             (uint64_t)registration->generation << 32 | fd);
}

/* A waiter's data is the events that it wants; UINT32_MAX stands for no event in particular. Each
 * loop serves its own waiters. The caller holds the entry's lock. */
INLINE void queue_claim(env_t *env, env_t *home, struct list *queue, uint32_t events, bool all,
                        struct woken *woken)
{
    list_for_each(link, queue) {
        struct waiter *waiter = waiter_of(link);
        if (waiter->co->env != home || !(((uintptr_t)waiter->data | FAILURE_EVENTS) & events) ||
            !waiter_claim(env, waiter))
            continue;
        if (events != UINT32_MAX && !woken->first)
            waiter->data = (void *)((uintptr_t)waiter->data | events << REGISTRY_HEARD_SHIFT);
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
    queue_claim(env, env, &entry->observers, events, true, &woken);
    bool moved = !woken.first && entry->last_env != env && (!line || fd_line_is_empty(line));
    if (moved)
        list_for_each(link, &entry->observers)
            moved &= waiter_of(link)->co->env != env;
    spin_drop(held);
    woken_wake(env, &woken, 0);
    return moved;
}

void registry_pass_turn(env_t *home, struct fd_entry *entry, enum fd_queue queue)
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
    struct registry *registry = registry_of(env);
    for (size_t fd = 0; fd < registry->capacity; fd++)
        if (registry->by_fd[fd].events)
            entry_wake(env, fd_find((int)fd), UINT32_MAX, true);
}

static void embedding_end(env_t *env, bool intact)
{
    if (env->loop.embedded)
        fd_disown(&env->loop.embedded_fd, intact);
    env->loop.embedded = false;
}

static void registry_free(env_t *env, bool intact)
{
    struct registry *registry = registry_of(env);
    embedding_end(env, intact);
    epoll_set_close(&registry->set, env, intact);
    fd_disown(&registry->signal_fd, intact);
    poll_set_clear(&registry->stand_in);
    pool_free(registry->by_fd, registry->capacity * sizeof(struct registration));
    pool_free(registry, sizeof *registry);
    env->loop.poller = NULL;
}

static void registry_end(env_t *env)
{
    registry_free(env, true);
}

/* Prefetches the entry of a later event, and the first reader of a nearer one. This is only a hint,
 * so it takes no lock. */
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

static void registry_poll(env_t *env, int64_t until)
{
    struct registry *registry = registry_of(env);
    int count = epoll_set_wait(&registry->set, until);
    if (unlikely(count < 0)) {
        /* Each waiter tries again, and the first to wait makes a new set. */
        wake_everyone(env);
        registry_free(env, false);
    }
    for (int i = 0; i < count; i++) {
        if (i + 2 * AHEAD < count)
            waiters_prefetch(&registry->set.events[i]);
        uint32_t events = registry->set.events[i].events;
        uint64_t data = registry->set.events[i].data.u64;
        int fd = (int)(uint32_t)data;
        struct registration *registration = &registry->by_fd[fd];
        if (unlikely(registration->generation != data >> 32))
            continue;
        registration->heard = true;
        registration->drained &= !(events & READ_EVENTS);
        registration->lingering |= (events & LINGERING_EVENTS) != 0;
        struct fd_entry *entry = fd_find(fd);
        if (unlikely(entry_wake(env, entry, events, false)) && registration_find(env, fd, entry)) {
            registration_control(registry, EPOLL_CTL_DEL, fd);
            registration->events = 0;
        }
    }
}

static bool registry_set_alarm(env_t *env, int64_t until)
{
    return !epoll_set_alarm(&registry_of(env)->set, until);
}

static void registration_check(env_t *env, int fd)
{
    struct fd_entry *entry = fd_find(fd);
    struct registration *registration = registration_find(env, fd, entry);
    if (registration && registration_control(registry_of(env), EPOLL_CTL_MOD, fd)) {
        registration->events = 0;
        fd_distrust(entry);
        entry_wake(env, entry, UINT32_MAX, true);
    }
}

static void registry_tend(env_t *env, int64_t now, bool recheck)
{
    struct registry *registry = registry_of(env);
    if (recheck)
        wake_everyone(env);
    if (now < registry->poller.due)
        return;
    int64_t interval = CHECK_INTERVAL;
    for (int *at = &registry->first_listed; *at >= 0;) {
        int fd = *at;
        struct registration *registration = &registry->by_fd[fd];
        if (registration->heard) {
            registration->heard = false;
            interval += CHECK_INTERVAL_EACH;
            at = &registration->next_listed;
        } else {
            *at = registration->next_listed;
            registration->listed = false;
            registration_check(env, fd);
        }
    }
    registry->poller.due = registry->first_listed >= 0 ? now + interval : NEVER;
}

static void stand_in_report(int fd, uint32_t events)
{
    entry_wake(env_peek(), fd_find(fd), events, false);
}

static void stand_in_poll(env_t *env, int64_t until)
{
    poll_set_wait(&registry_of(env)->stand_in, until, stand_in_report);
}

/* Every waiter has asked again by `due`, so after that the loop can go back to its futex. */
static void stand_in_tend(env_t *env, int64_t now, bool recheck)
{
    (void)recheck;
    if (now >= env->loop.poller->due)
        registry_end(env);
}

static bool registry_is_open(const struct registry *registry)
{
    return registry && registry->poller.poll == registry_poll;
}

/* Returns the loop's registry, with its epoll open if that can be done, or NULL if memory has run
 * out. */
static struct registry *registry_get(env_t *env)
{
    struct registry *registry = registry_of(env);
    if (registry_is_open(registry))
        return registry;
    if (!registry) {
        if (!(registry = pool_alloc(sizeof *registry)))
            return NULL;
        registry->by_fd = NULL;
        registry->capacity = 0;
        registry->first_listed = registry->signal_fd = -1;
        registry->stand_in = (struct poll_set){0};
    }
    registry->poller =
        epoll_set_open(&registry->set, env)
            ? (struct poller){registry_poll, registry_tend, NEVER, registry_end, registry_set_alarm}
            : (struct poller){stand_in_poll, stand_in_tend,
                              deadline_after(2 * REGISTRY_RETRY_INTERVAL), registry_end, NULL};
    env->loop.poller = &registry->poller;
    return registry;
}

bool registry_open(env_t *env)
{
    if (registry_is_open(registry_get(env)))
        return true;
    if (env->loop.poller)
        registry_end(env);
    return false;
}

bool registry_embed(env_t *env)
{
    if (env->loop.embedded)
        return true;
    /* On failure registry_open would end a stand-in, on which waiters may rely. */
    struct registry *registry = registry_get(env);
    if (!registry_is_open(registry) ||
        !fd_own(&env->loop.embedded_fd,
                sys(fcntl, load_relaxed(&registry->set.epoll_fd), F_DUPFD_CLOEXEC, 0)))
        return false;
    loop_embed(env);
    return true;
}

int registry_signal_fd(env_t *env)
{
    struct registry *registry = registry_get(env);
    if (!registry_is_open(registry))
        return -1;
    signal_set all = ~(signal_set)0;
    if (load_relaxed(&registry->signal_fd) < 0 &&
        fd_own(&registry->signal_fd, sys(signalfd4, -1, &all, sizeof all, SFD_CLOEXEC)))
        fd_retire(registry->signal_fd, false);
    return load_relaxed(&registry->signal_fd);
}

static bool registry_reach(struct registry *registry, int fd)
{
    if (registry->by_fd && (size_t)fd < registry->capacity)
        return true;
    size_t count = (size_t)1 << log2_ceiling(fd + 64);
    struct registration *by_fd =
        pool_grow(registry->by_fd, registry->capacity * sizeof *by_fd, count * sizeof *by_fd);
    if (by_fd) {
        registry->by_fd = by_fd;
        registry->capacity = count;
    }
    return by_fd;
}

static NOINLINE bool registration_add(env_t *env, int fd, struct fd_entry *entry, uint32_t events)
{
    struct registry *registry = registry_get(env);
    if (registry && !registry_is_open(registry))
        poll_set_add(&registry->stand_in, fd, events);
    if (!registry_is_open(registry) || !registry_reach(registry, fd))
        return false;
    struct registration *registration = &registry->by_fd[fd];
    bool known = registration_find(env, fd, entry);
    uint16_t before = known ? registration->events : 0;
    /* EPOLLOUT is registered only on demand, since a Unix socket reports it whenever its peer
     * reads. */
    registration->events = before | events | FAILURE_EVENTS | (events & EPOLLIN ? READ_EVENTS : 0);
    registration->generation = load_relaxed(&entry->generation);
    registration->drained = false;
    registration->lingering &= known;
    long error = registration_control(registry, known ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd);
    if (error == -EEXIST || error == -ENOENT)
        error = registration_control(registry, known ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd);
    if (error)
        registration->events = before;
    return !error;
}

bool registry_arm(env_t *env, int fd, struct fd_entry *entry, uint32_t events)
{
    struct registration *registration = registration_find(env, fd, entry);
    if (unlikely(!registration || events & ~registration->events))
        return registration_add(env, fd, entry, events);
    if (!registration->listed && !load_relaxed(&registry_sees_every_close)) {
        struct registry *registry = registry_of(env);
        registration->listed = true;
        registration->heard = false;
        registration->next_listed = registry->first_listed;
        registry->first_listed = fd;
        if (registry->poller.due == NEVER)
            registry->poller.due = env->sched.round_began + CHECK_INTERVAL;
    }
    return true;
}

void registry_drop(env_t *env, int fd)
{
    struct fd_entry *entry = fd_find(fd);
    /* epoll forgets a file when its last descriptor closes, and not before. */
    if (entry && !fd_is_exclusive(entry) && registration_find(env, fd, entry) &&
        !handler_in_vfork_child())
        registration_control(registry_of(env), EPOLL_CTL_DEL, fd);
}

bool registry_has(env_t *env, int fd, const struct fd_entry *entry)
{
    return registration_find(env, fd, entry);
}

void registry_note_drained(env_t *env, int fd, const struct fd_entry *entry)
{
    struct registration *registration = registration_find(env, fd, entry);
    if (registration)
        registration->drained = registration->events & EPOLLIN && !registration->lingering;
}

bool registry_is_drained(env_t *env, int fd, const struct fd_entry *entry)
{
    struct registration *registration = registration_find(env, fd, entry);
    return registration && registration->drained;
}

bool registry_is_quiet(env_t *env, int fd, const struct fd_entry *entry)
{
    struct registration *registration = registration_find(env, fd, entry);
    return registration && registration->events & EPOLLIN && !registration->lingering;
}

/* Gives an embedded loop a new epoll, under the number that the other event loop knows. */
static void embedding_renew(env_t *env)
{
    env->loop.embedded = false;
    registry_free(env, true);
    if (registry_open(env) &&
        sys(dup3, registry_of(env)->set.epoll_fd, env->loop.embedded_fd, O_CLOEXEC) >= 0)
        loop_embed(env);
    else
        fd_disown(&env->loop.embedded_fd, true);
}

void registry_after_fork(env_t *survivor)
{
    for (env_t *env = env_list(); env; env = env->post.next) {
        if (!env->post.in_use || !env->loop.poller)
            continue;
        if (env == survivor)
            wake_everyone(env);
        if (env == survivor && env->loop.embedded)
            embedding_renew(env);
        else
            registry_free(env, true);
    }
}
