/* accept and connect, which have no flag for not blocking. */
#include "io/backlog.h"
#include "io/broken.h"
#include "io/helper.h"
#include "io/io.h"
#include "io/trial.h"

#include <fcntl.h>

static bool is_listening(int fd, struct fd_entry *entry)
{
    if (!load_relaxed(&entry->facts.is_listening) && socket_option(fd, SO_ACCEPTCONN))
        store_relaxed(&entry->facts.is_listening, true);
    return load_relaxed(&entry->facts.is_listening);
}

/* On a listener that only we can reach, nobody can take the connection between poll and accept. On
 * any other the losers would block, so O_NONBLOCK goes on and stays, hidden by our mark; but under
 * a host the losers may block. */
static long accept_attempt(int fd, struct fd_entry *entry, struct sys_call *call)
{
    long result = -EAGAIN;
    call->arg[0] = fd;
    if (env_host)
        return events_now(fd, POLLIN) ? host_make(call) : result;
    static spin_t locks[64];
    spin_t *lock = &locks[(unsigned)fd % count_of(locks)];
    spin_take(lock);
    short events = events_now(fd, POLLIN | POLLRDHUP);
    if (events) {
        long flags = fd_is_exclusive(entry) ? O_NONBLOCK : sys(fcntl, fd, F_GETFL);
        if (!(flags & O_NONBLOCK)) {
            store_relaxed(&entry->facts.has_our_flag, true);
            sys(fcntl, fd, F_SETFL, flags | OUR_NONBLOCK);
        }
        result = sys_make(call);
    }
    spin_drop(lock);
    /* A Unix listener that is shut down says so only to a blocking accept. */
    return result == -EAGAIN && events & POLLRDHUP ? -EINVAL : result;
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

/* -EAGAIN if the listener's backlog is full. */
static long unix_connect_try(int fd, void *arg)
{
    struct sys_call *call = arg;
    call->arg[0] = fd;
    long result = call_on_trial(call, 0);
    return result == -ERESTART ? -EAGAIN : result;
}

/* A handshake goes on after its connect is broken off. Asking again once it is over gives the
 * outcome, and leaves the socket as one blocking call would. */
static long connect_by_handshake(struct blocking *blocking, struct sys_call *call)
{
    bool had_begun = blocking->deadline != NEVER && !events_now(blocking->use.fd, POLLOUT);
    for (int64_t patience = TRIAL_PATIENCE; patience <= MOST_PATIENCE; patience *= 2) {
        long result = call_briefly(call, 0, patience);
        if (result != -ERESTART)
            return result;
        while (!events_now(blocking->use.fd, POLLOUT)) {
            if ((result = blocking_wait(blocking, OUT, "connect", false)))
                return result != -EAGAIN ? result : had_begun ? -EALREADY : -EINPROGRESS;
            call->arg[0] = blocking->use.fd;
            patience = FIRST_PATIENCE / 2;
        }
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
    if (!blocking_start(&blocking, OUT))
        return HOST_BRIEFLY(sys_make(&call));
    if (kind == KIND_TCP || socket_option(fd, SO_DOMAIN) != AF_UNIX)
        result = connect_by_handshake(&blocking, &call);
    else if ((result = unix_connect_try(fd, &call)) == -EAGAIN)
        result = backlog_retry(&blocking, address, length, "connect", unix_connect_try, &call);
    fd_use_end(&blocking.use);
    return result;
}
