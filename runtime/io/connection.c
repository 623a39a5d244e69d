/* accept and connect have no flag for not blocking, so each needs its own way to be tried. */
#include "io/backlog.h"
#include "io/broken.h"
#include "io/helper.h"
#include "io/io.h"
#include "io/ring_try.h"
#include "io/trial.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/single_threaded.h>

/* The preload library must load into a child that uses musl, where this code never runs. */
#pragma weak __libc_single_threaded

static bool is_listening(int fd, struct fd_entry *entry)
{
    if (!load_relaxed(&entry->facts.is_listening) && socket_option(fd, SO_ACCEPTCONN))
        store_relaxed(&entry->facts.is_listening, true);
    return load_relaxed(&entry->facts.is_listening);
}

/* Only we can reach the listener, so the lock keeps others from taking the connection between poll
 * and accept. */
static long accept_exclusive(int fd, const struct sys_call *call)
{
    static spin_t locks[64];
    spin_t *lock = &locks[(unsigned)fd % count_of(locks)];
    spin_take(lock);
    long result = events_now(fd, POLLIN) ? sys_make(call) : -EAGAIN;
    spin_drop(lock);
    return result;
}

/* A rival may take the connection between poll and accept. */
static long accept_shared(int fd, const struct sys_call *call)
{
    for (int64_t patience = TRIAL_PATIENCE;; patience = min_of(2 * patience, MOST_PATIENCE)) {
        short events = events_now(fd, POLLIN | POLLRDHUP);
        if (!events)
            return -EAGAIN;
        /* A Unix listener that is shut down says so only to a blocking accept. */
        long result = events & POLLRDHUP ? NO_RING : ring_try(call);
        /* EINVAL may be the ring's own, if it lacks the flag for not waiting. */
        if (result == NO_RING || result == -EINVAL)
            result = call_briefly(call, 0, patience);
        if (result != -ERESTART)
            return result;
    }
}

static long accept_attempt(int fd, const struct fd_entry *entry, struct sys_call *call)
{
    call->arg[0] = fd;
    if (calls_may_block())
        return events_now(fd, POLLIN) ? host_make(call) : -EAGAIN;
    return fd_is_exclusive(entry) ? accept_exclusive(fd, call) : accept_shared(fd, call);
}

long io_accept(int fd, struct sockaddr *address, socklen_t *length, int flags)
{
    if (!fd_be_fair(env_peek(), fd))
        return -EBADF;
    struct sys_call call = SYS_CALL(accept4, fd, address, length, flags);
    struct fd_entry *entry = describe(fd);
    if (unlikely(!entry) && describe_starved(fd))
        return -ENOMEM;
    if (!entry || flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC) || is_nonblocking(fd, entry) ||
        !is_listening(fd, entry))
        return io_note_accepted(host_make(&call), fd, flags);
    struct blocking blocking = blocking_begin(fd, entry, FD_READERS);
    long result;
    do
        result = accept_attempt(blocking.use.fd, blocking.use.entry, &call);
    while (result == -EAGAIN && !(result = blocking_wait(&blocking, IN, "accept", false)));
    io_note_accepted(result, blocking.use.fd, flags);
    fd_use_end(&blocking.use);
    return result;
}

/* Returns -EAGAIN if the listener's backlog is full. */
static long unix_connect_try(int fd, void *arg)
{
    struct sys_call *call = arg;
    call->arg[0] = fd;
    long result = call_on_trial(call, 0);
    return result == -ERESTART ? -EAGAIN : result;
}

/* Returns 0 once the handshake is over, or else the connect's result. */
static long handshake_wait(struct blocking *blocking, struct sys_call *call, bool had_begun)
{
    long result = 0;
    while (!result && !events_now(blocking->use.fd, POLLOUT))
        result = blocking_wait(blocking, OUT, "connect", false);
    call->arg[0] = blocking->use.fd;
    return result != -EAGAIN ? result : had_begun ? -EALREADY : -EINPROGRESS;
}

/* A handshake goes on after its connect is broken off. Asking again once it is over gives the
 * outcome, and leaves the socket as one blocking call would. */
static long connect_by_handshake(struct blocking *blocking, struct sys_call *call)
{
    bool had_begun = blocking_start(blocking, OUT) && blocking->deadline != NEVER &&
                     !events_now(blocking->use.fd, POLLOUT);
    for (int64_t patience = TRIAL_PATIENCE; patience <= MOST_PATIENCE; patience *= 2) {
        long result = call_briefly(call, 0, patience);
        if (result != -ERESTART)
            return result;
        if (events_now(blocking->use.fd, POLLOUT))
            continue;
        if ((result = handshake_wait(blocking, call, had_begun)))
            return result;
        patience = FIRST_PATIENCE / 2;
    }
    /* Some families, such as vsock, give the handshake up instead. */
    return helper_call(LANE_ENDLESS, "connect", call, 0);
}

static bool connect_can_wait(int fd, struct fd_entry *entry)
{
    return entry &&
           (kind_of(entry) != KIND_PACKETS || socket_option(fd, SO_TYPE) == SOCK_SEQPACKET);
}

/* A library whose connection has just been broken would send its request again on a new one. */
static long connect_refusal(int fd, enum kind kind)
{
    long result = kind_is_socket(kind) ? -wait_permit(env_peek(), "connect") : 0;
    if (!is_cut_short(result))
        return 0;
    return fd_be_fair(env_peek(), fd) ? result : -EBADF;
}

long io_connect_refusal(int fd)
{
    struct fd_entry *entry = describe(fd);
    return connect_can_wait(fd, entry) ? connect_refusal(fd, kind_of(entry)) : 0;
}

/* Starts the first connect of a new socket under O_NONBLOCK, which needs no timer. Meanwhile
 * flags_as_seen hides the flag. */
static long connect_start(int fd, struct fd_entry *entry, const struct sys_call *call)
{
    sys(ioctl, fd, FIONBIO, &(int){1});
    long result = HOST_BRIEFLY(sys_make(call));
    /* The program may set the flag itself meanwhile. A close resets `first_connect`. */
    for (int set = MODE_UNKNOWN;
         load_ordered(&entry->facts.first_connect) && set != load_ordered(&entry->facts.mode);) {
        set = load_ordered(&entry->facts.mode);
        sys(ioctl, fd, FIONBIO, &(int){set == MODE_NONBLOCKING});
    }
    compare_swap(&entry->facts.first_connect, &(uint8_t){CONNECT_STARTING}, CONNECT_STARTED);
    return result;
}

long io_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    struct sys_call call = SYS_CALL(connect, fd, address, length);
    struct fd_entry *entry = describe(fd);
    if (unlikely(!entry) && describe_starved(fd))
        return -ENOMEM;
    if (!connect_can_wait(fd, entry))
        return HOST_BRIEFLY(sys_make(&call));
    enum kind kind = kind_of(entry);
    long result = connect_refusal(fd, kind);
    if (result)
        return result;
    struct blocking blocking = blocking_begin(fd, entry, FD_OBSERVERS);
    if (is_nonblocking(fd, entry)) {
        compare_swap(&entry->facts.first_connect, &(uint8_t){CONNECT_NOT_YET}, 0);
        return HOST_BRIEFLY(sys_make(&call));
    }
    bool is_unix = kind != KIND_TCP && socket_option(fd, SO_DOMAIN) == AF_UNIX;
    bool unobserved =
        (kind == KIND_TCP || is_unix) && fd_is_exclusive(entry) &&
        (all_calls_are_seen() || __libc_single_threaded) &&
        compare_swap(&entry->facts.first_connect, &(uint8_t){CONNECT_NOT_YET}, CONNECT_STARTING);
    if (is_unix) {
        result = unobserved ? connect_start(fd, entry, &call) : unix_connect_try(fd, &call);
        if (result == -EAGAIN)
            result = backlog_retry(&blocking, address, length, "connect", unix_connect_try, &call);
    } else if (unobserved) {
        if ((result = connect_start(fd, entry, &call)) == -EINPROGRESS &&
            !(result = handshake_wait(&blocking, &call, false)))
            result = host_make(&call);
    } else {
        result = connect_by_handshake(&blocking, &call);
    }
    fd_use_end(&blocking.use);
    return result;
}
