/* poll, select, the epoll waits and sigtimedwait all look without waiting, park until something may
 * have changed, and look again. */
#include "base/pool.h"
#include "fd/registry.h"
#include "io/broken.h"
#include "io/helper.h"
#include "io/io.h"

#include <limits.h>
#include <string.h>

/* These are the descriptors of one wait. They are not on the stack, so a release can free them. */
struct interest {
    size_t count, capacity;
    struct pollfd fds[]; /* The loop's signalfd follows them if signals are awaited. */
};

static size_t interest_size(size_t capacity)
{
    return sizeof(struct interest) + (capacity + 1) * sizeof(struct pollfd);
}

static void interest_free(routine_t *co, void *arg)
{
    struct interest *interest = arg;
    (void)co;
    pool_free(interest, interest_size(interest->capacity));
}

static struct interest *interest_new(routine_t *co, size_t capacity)
{
    struct interest *interest = pool_alloc(interest_size(capacity));
    if (!interest)
        return NULL;
    *interest = (struct interest){.capacity = capacity};
    if (cleanup_push(co, interest_free, interest))
        return interest;
    interest_free(co, interest);
    return NULL;
}

struct multiplex {
    const char *what;
    /* Returns the call's result, or 0 to go on waiting. */
    long (*look)(struct multiplex *self);
    struct interest *interest;
    const signal_set *mask; /* This is the call's own mask. */
    signal_set awaited;
    void *data[3];
    int number, capacity;
    bool is_answered; /* The loop has known the interest's `revents` without a look. */
};

/* Frees the interest. Returns 0 if the deadline passes. */
static long multiplex_run(struct multiplex *self, routine_t *co, int64_t deadline)
{
    struct interest *interest = self->interest;
    if (self->mask) {
        sys(rt_sigprocmask, SIG_BLOCK, NULL, &self->awaited, sizeof self->awaited);
        self->awaited &= ~*self->mask;
    }
    long result;
    for (int error = 0; !(result = self->look(self));) {
        /* This runs the handlers of the signals that the mask lets in. */
        if (self->mask && self->awaited &&
            (result = sys(ppoll, NULL, 0, &(struct timespec){0}, self->mask, sizeof *self->mask)))
            break;
        if (error || deadline == AT_ONCE) {
            result = !error || wait_timed_out(co, error) ? 0 : -error;
            if (is_cut_short(result) && connections_break(interest->fds, interest->count))
                result = self->look(self) ?: result;
            break;
        }
        int signal_fd = self->awaited ? registry_signal_fd(co->env) : -1;
        interest->fds[interest->count] = (struct pollfd){signal_fd, POLLIN, 0};
        /* With no descriptor to spare for the signals, the call looks again soon. */
        int64_t until = self->awaited && signal_fd < 0 ? deadline_after(10 * MILLISECOND) : NEVER;
        size_t closed = 0;
        error = fds_wait(co->env, interest->fds, interest->count + 1, self->what,
                         min_of(until, deadline), &closed);
        self->is_answered = !error && fds_answer_from_event(co, interest->fds, interest->count);
        if (error == EBADF && closed < interest->count && !fd_calls_outlive_close()) {
            result = -EBADF;
            break;
        }
        if (error == EBADF || (until < deadline && wait_timed_out(co, error)))
            error = 0;
    }
    cleanup_run(co);
    return result;
}

int64_t io_deadline(const struct timespec *timeout)
{
    if (!timeout)
        return NEVER;
    return timespec_valid(timeout) ? deadline_after(timespec_to_ns(timeout)) : -EINVAL;
}

static long poll_now(struct pollfd *fds, size_t count)
{
    return broken_add_to_poll(fds_poll_now(fds, count), fds, count);
}

static long poll_look(struct multiplex *self)
{
    return poll_now(self->data[0], self->interest->count);
}

static long poll_unmasked(env_t *env, struct pollfd *fds, nfds_t count, int64_t deadline)
{
    long ready = unlikely(broken_may_be_among(fds, count)) ? poll_now(fds, count) : 0;
    if (!ready)
        ready = fds_poll(env, fds, count, deadline);
    return is_cut_short(ready) && connections_break(fds, count) ? poll_now(fds, count) ?: ready
                                                                : ready;
}

long io_poll(struct pollfd *fds, nfds_t count, int64_t deadline, const signal_set *mask)
{
    wait_be_fair(env_peek());
    routine_t *co = routine_peek();
    if (!mask)
        return poll_unmasked(co->env, fds, count, deadline);
    long ready = poll_now(fds, count);
    if (ready)
        return ready;
    struct multiplex self = {"poll", poll_look, interest_new(co, count), mask, .data = {fds}};
    if (!self.interest)
        return -ENOMEM;
    for (; self.interest->count < count; self.interest->count++)
        self.interest->fds[self.interest->count] = fds[self.interest->count];
    ready = multiplex_run(&self, co, deadline);
    return ready == -EBADF ? poll_now(fds, count) : ready;
}

enum { WORD_BITS = 8 * sizeof(long) };
static const short select_asks[3] = {POLLIN, POLLOUT, POLLPRI};
static const short select_hears[3] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

static bool select_is_ready(const struct pollfd *fd, int set)
{
    return fd->events & select_asks[set] && fd->revents & select_hears[set];
}

static void select_clear(struct multiplex *self)
{
    for (int set = 0; set < 3; set++)
        if (self->data[set])
            memset(self->data[set], 0, round_up(self->number, WORD_BITS) / 8);
}

static long select_look(struct multiplex *self)
{
    struct pollfd *fds = self->interest->fds, *end = fds + self->interest->count;
    long ready = self->is_answered ? 1 : poll_now(fds, end - fds);
    if (ready <= 0)
        return ready;
    for (struct pollfd *fd = fds; fd < end; fd++)
        if (fd->revents & POLLNVAL)
            return -EBADF;
    ready = 0;
    for (struct pollfd *fd = fds; fd < end; fd++) {
        for (int set = 0; set < 3; set++) {
            if (!select_is_ready(fd, set))
                continue;
            if (!ready++)
                select_clear(self);
            ((unsigned long *)self->data[set])[fd->fd / WORD_BITS] |= 1UL << fd->fd % WORD_BITS;
        }
    }
    return ready;
}

/* The kernel reads no further than its table of descriptors, so programs get away with passing
 * their descriptor limit along with an ordinary fd_set. */
static int select_limit(int limit)
{
    long size = limit > FD_SETSIZE ? sys_proc_field("/proc/self/status", "FDSize:") : -1;
    return size < 0 ? limit : (int)min_of(size, limit);
}

/* Returns how many descriptors the sets name, and stores them unless `fds` is NULL. */
static size_t select_gather(const struct multiplex *self, struct pollfd *fds)
{
    size_t count = 0;
    for (int base = 0; base < self->number; base += WORD_BITS) {
        unsigned long words[3];
        for (int set = 0; set < 3; set++)
            words[set] = self->data[set] ? ((unsigned long *)self->data[set])[base / WORD_BITS] : 0;
        for (unsigned long left = words[0] | words[1] | words[2]; left; left &= left - 1) {
            int bit = __builtin_ctzl(left);
            if (base + bit >= self->number)
                break;
            struct pollfd fd = {.fd = base + bit};
            for (int set = 0; set < 3; set++)
                fd.events |= words[set] >> bit & 1 ? select_asks[set] : 0;
            if (fds)
                fds[count] = fd;
            count++;
        }
    }
    return count;
}

long io_select(int limit, fd_set *readable, fd_set *writable, fd_set *urgent, int64_t deadline,
               const signal_set *mask)
{
    if (limit < 0)
        return -EINVAL;
    wait_be_fair(env_peek());
    routine_t *co = routine_peek();
    struct multiplex self = {"select", select_look, .mask = mask,
                             .data = {readable, writable, urgent}, .number = select_limit(limit)};
    if (!(self.interest = interest_new(co, select_gather(&self, NULL))))
        return -ENOMEM;
    const struct pollfd *fds = self.interest->fds;
    size_t count = self.interest->count = select_gather(&self, self.interest->fds);
    self.is_answered = deadline != AT_ONCE && !mask && !broken_may_be_among(fds, count) &&
                       fds_are_drained(co->env, fds, count);
    long ready = multiplex_run(&self, co, deadline);
    if (!ready)
        select_clear(&self);
    return ready;
}

static long epoll_now(int fd, struct epoll_event *events, int capacity)
{
    return sys(epoll_pwait, fd, events, capacity, 0, NULL, sizeof(signal_set));
}

static long epoll_look(struct multiplex *self)
{
    return epoll_now(self->number, self->data[0], self->capacity);
}

long io_epoll_wait(int fd, struct epoll_event *events, int capacity, int64_t deadline,
                   const signal_set *mask)
{
    if (!fd_be_fair(env_peek(), fd))
        return -EBADF;
    long ready = epoll_now(fd, events, capacity);
    if (ready || deadline == AT_ONCE)
        return ready;
    routine_t *co = routine_peek();
    if (mask) {
        struct multiplex self = {"epoll",          epoll_look,   interest_new(co, 1), mask,
                                 .data = {events}, .number = fd, .capacity = capacity};
        if (!self.interest)
            return -ENOMEM;
        self.interest->fds[self.interest->count++] = (struct pollfd){fd, POLLIN, 0};
        return multiplex_run(&self, co, deadline);
    }
    struct fd_entry *entry = fd_entry_of(fd);
    if (!entry)
        return -ENOMEM;
    /* The kernel passes an exclusive event on until it finds an epoll in which a thread sleeps. */
    if (unlikely(load_relaxed(&entry->facts.wakes_one)) && calls_may_block()) {
        int64_t ms =
            deadline == NEVER ? -1 : min_of(deadline_left(deadline) / MILLISECOND + 1, INT_MAX);
        return unrestarted(helper_call(LANE_ENDLESS, "epoll",
                                       &SYS_CALL(epoll_pwait, fd, events, capacity, ms), 0));
    }
    struct fd_use use = fd_use_begin(fd, entry, FD_READERS);
    int error;
    do {
        error = fd_wait(&use, POLLIN, "epoll", deadline);
        ready = error == EBADF ? 0 : epoll_now(use.fd, events, capacity);
    } while (!ready && !error);
    fd_use_end(&use);
    return ready || wait_timed_out(co, error) ? ready : -error;
}

static long signal_look(struct multiplex *self)
{
    long number = sys(rt_sigtimedwait, &self->awaited, self->data[0], &(struct timespec){0},
                      sizeof self->awaited);
    return number == -EAGAIN ? 0 : number;
}

long io_sigtimedwait(const signal_set *set, siginfo_t *info, const struct timespec *timeout,
                     size_t set_size)
{
    int64_t deadline = io_deadline(timeout);
    if (deadline < 0 || set_size != sizeof *set || !set)
        return set ? -EINVAL : -EFAULT;
    routine_t *co = routine_peek();
    struct multiplex self = {"signal", signal_look, interest_new(co, 0), .awaited = *set,
                             .data = {info}};
    long number = self.interest ? multiplex_run(&self, co, deadline) : -ENOMEM;
    return number ? number : -EAGAIN;
}
