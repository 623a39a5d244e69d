/* accept and connect, which have no flag for not blocking. */
#include "io/describe.h"
#include "io/helper.h"
#include "io/io.h"

#include <fcntl.h>

static bool any_marked;

static bool is_listening(int fd, struct fd_entry *entry)
{
    if (!kind_is_socket(load_relaxed(&entry->kind)))
        return false;
    int listening = entry_knows(entry, KNOWN_LISTENING);
    if (!listening &&
        !sys(getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &listening,
             &(socklen_t){sizeof listening}) &&
        listening)
        fetch_or(&entry->known, KNOWN_LISTENING);
    return listening;
}

/* On a listener that only we can reach, nobody can take the connection between poll and accept. On
 * any other the losers would block, so O_NONBLOCK goes on and stays, hidden by our mark; or where
 * nothing would hide it, a helper is the one to block. */
static long accept_attempt(int fd, struct fd_entry *entry, struct sys_call *call)
{
    long result = -EAGAIN;
    call->arg[0] = fd;
    if (io_all_threads_are_coroutines && !fd_is_sole(entry))
        return events_now(fd, POLLIN) ? helper_call(LANE_ENDLESS, "accept", call, 0) : result;
    static spin_t locks[64];
    spin_t *lock = &locks[(unsigned)fd % count_of(locks)];
    spin_take(lock);
    if (events_now(fd, POLLIN)) {
        long flags = fd_is_sole(entry) ? O_NONBLOCK : sys(fcntl, fd, F_GETFL);
        if (!(flags & O_NONBLOCK)) {
            store_relaxed(&any_marked, true);
            fetch_or(&entry->known, KNOWN_MARKED);
            sys(fcntl, fd, F_SETFL, flags | OUR_NONBLOCK);
        }
        result = sys_make(call);
    }
    spin_drop(lock);
    return result;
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
        return io_note_accepted(sys_make(&call), fd, flags);
    struct blocking blocking = blocking_begin(fd, entry, FD_READERS);
    long result;
    do
        result = accept_attempt(blocking.use.fd, blocking.use.entry, &call);
    while (result == -EAGAIN && !(result = blocking_wait(&blocking, IN, "accept", false)));
    io_note_accepted(result, blocking.use.fd, flags);
    fd_use_end(&blocking.use);
    return result;
}

bool io_listener_restore(int fd)
{
    long flags = sys(fcntl, fd, F_GETFL);
    /* A thread that blocks in the kernel is a rival for every connection. */
    if (flags >= 0 && !(flags & O_NONBLOCK))
        fd_shared(fd);
    return flags_are_ours(fd, flags) && !sys(fcntl, fd, F_SETFL, flags & ~OUR_NONBLOCK);
}

void io_before_exec(void)
{
    fd_shared(-1);
    for (int fd = fd_next(0); fd >= 0 && load_relaxed(&any_marked); fd = fd_next(fd + 1))
        if (entry_knows(fd_find(fd), KNOWN_MARKED))
            io_listener_restore(fd);
}

long io_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    struct sys_call call = SYS_CALL(connect, fd, address, length);
    struct fd_entry *entry = describe(fd);
    if (unlikely(!entry) && describe_starved(fd))
        return -ENOMEM;
    if (!entry || is_nonblocking(fd, entry))
        return sys_make(&call);
    struct blocking blocking = blocking_begin(fd, entry, FD_WATCHERS);
    long first = call_nonblocking(fd, &call), result = first;
    /* A Unix socket says EAGAIN for a full backlog. For the others, asking again gives the outcome,
     * and leaves the socket as the blocking call would. */
    while (result == -EINPROGRESS || result == -EALREADY ||
           (result == -EAGAIN && address->sa_family == AF_UNIX)) {
        long error = 0;
        if (result == -EAGAIN || !events_now(blocking.use.fd, POLLOUT))
            error = blocking_wait(&blocking, OUT, "connect", result == -EAGAIN);
        if (error) {
            result = error == -EAGAIN ? first : error;
            break;
        }
        call.arg[0] = blocking.use.fd;
        result = call_nonblocking(blocking.use.fd, &call);
    }
    fd_use_end(&blocking.use);
    return result;
}
