/* These calls move bytes from one descriptor to another. */
#include "io/broken.h"
#include "io/helper.h"
#include "io/io.h"
#include "io/trial.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/single_threaded.h>

/* The preload library must load into a child that uses musl, where this code never runs. */
#pragma weak __libc_single_threaded

struct ends {
    int fd[2];    /* These are indexed by direction, and are -1 for memory. */
    int size_arg; /* This argument counts the bytes; -1 means that none does. */
    int flags_arg;
};

static struct ends ends_of(const struct sys_call *call)
{
    const long *arg = call->arg;
    switch (call->number) {
    case SYS_sendfile:
        return (struct ends){{(int)arg[1], (int)arg[0]}, 3, -1};
    case SYS_splice:
        return (struct ends){{(int)arg[0], (int)arg[2]}, 4, 5};
    case SYS_tee:
        return (struct ends){{(int)arg[0], (int)arg[1]}, -1, 3};
    default:
        if ((sys(fcntl, arg[0], F_GETFL) & O_ACCMODE) == O_RDONLY)
            return (struct ends){{(int)arg[0], -1}, -1, 3};
        return (struct ends){{-1, (int)arg[0]}, -1, 3};
    }
}

static bool can_wait(const struct fd_entry *entry)
{
    return entry && kind_of(entry) < KIND_FILE;
}

static bool is_socket(const struct fd_entry *entry)
{
    return kind_is_socket(kind_of(entry));
}

static bool is_event_file(const struct fd_entry *entry)
{
    return kind_of(entry) == KIND_EVENT_FILE;
}

/* Waits for the end that holds the call up. */
static long ends_wait(struct blocking blocking[2], struct fd_entry *entries[2], bool pipes_wait)
{
    enum direction direction = can_wait(entries[IN]) && (!can_wait(entries[OUT]) ||
                                                         !events_now(blocking[IN].use.fd, POLLIN))
                                   ? IN
                                   : OUT;
    if (!can_wait(entries[direction]) || (!pipes_wait && !is_socket(entries[direction])))
        return -EAGAIN;
    /* Looking again closes the gap in which this end became ready and the other was the cause. */
    bool unsignalled =
        direction == OUT && can_wait(entries[IN]) && events_now(blocking[OUT].use.fd, POLLOUT);
    long result = blocking_wait(&blocking[direction], direction, "splice", unsignalled);
    if (is_cut_short(result))
        connection_break(blocking[direction].use.fd);
    return result;
}

/* Returns whether a valid splice from a socket to a pipe would find nothing, which spares it a
 * trial. */
static bool source_is_idle(const struct sys_call *call, const struct fd_entry *sink)
{
    const long *arg = call->arg;
    return call->number == SYS_splice && !arg[1] && !arg[3] && arg[4] && sink &&
           kind_of(sink) == KIND_PIPE && !events_now((int)arg[0], POLLIN) &&
           events_now((int)arg[2], POLLOUT) == POLLOUT;
}

static bool ends_are_ready(const struct ends *ends)
{
    return events_now(ends->fd[OUT], POLLOUT) && events_now(ends->fd[IN], POLLIN);
}

/* Makes the whole call, which a cancel or deadline ends with its count so far. */
static long on_helper(const struct sys_call *call, int sink)
{
    long result = helper_call(LANE_ENDLESS, "splice", call, 0);
    bool whole = call->number == SYS_sendfile && result == call->arg[3];
    if (!whole && is_cut_short(-wait_check(routine_peek())))
        connection_break(sink);
    return result;
}

/* Makes the call under O_NONBLOCK. The process has one thread and the sink is exclusive, so only a
 * signal handler could see the flag. */
static long call_unobserved(const struct sys_call *call, int sink)
{
    signal_set mask;
    mask_replace(~(signal_set)0, &mask);
    sys(ioctl, sink, FIONBIO, &(int){1});
    long result = sys_make(call);
    sys(ioctl, sink, FIONBIO, &(int){0});
    mask_replace(mask, NULL);
    return result;
}

/* A TCP socket that poll calls writable has a third of its buffer free. */
static bool sendfile_fits(const struct sys_call *call, int sink)
{
    return call->number == SYS_sendfile &&
           (size_t)call->arg[3] <= (size_t)socket_option(sink, SO_SNDBUF) / 4 &&
           events_now(sink, POLLOUT);
}

/* `blocker` is the end that could block the call, or -1. */
static long attempt(const struct sys_call *call, const struct ends *ends, int blocker,
                    const struct fd_entry *sink)
{
    if (blocker < 0)
        return HOST_BRIEFLY(sys_make(call));
    if (blocker == IN && source_is_idle(call, sink))
        return -EAGAIN;
    if (blocker == OUT && is_socket(sink) && fd_is_exclusive(sink) && __libc_single_threaded &&
        !calls_may_block())
        return call_unobserved(call, ends->fd[OUT]);
    long result = call_on_trial(call, 0);
    /* If neither end holds it up, it has slept for a disk, and needs more time. */
    for (int64_t patience = SHORT_PATIENCE; result == -ERESTART; patience *= 2) {
        if (!ends_are_ready(ends))
            return -EAGAIN;
        if (patience > MOST_PATIENCE)
            return on_helper(call, ends->fd[OUT]);
        result = call_briefly(call, 0, patience);
    }
    return result;
}

long io_splice(const struct sys_call *original)
{
    struct sys_call call = *original;
    struct ends ends = ends_of(&call);
    if (!fd_be_fair(env_peek(), ends.fd[OUT]))
        return -EBADF;
    struct fd_entry *entries[2] = {describe(ends.fd[IN]), describe(ends.fd[OUT])};
    for (int i = IN; i <= OUT; i++) {
        if (unlikely(!entries[i]) && describe_starved(ends.fd[i]))
            return -ENOMEM;
        long error = broken_error(ends.fd[i], entries[i], i);
        if (error)
            return error;
    }
    if (!can_wait(entries[IN]) && !can_wait(entries[OUT]))
        return entries[IN] && entries[OUT] ? io_disk_call("sendfile", &call) : host_make(&call);

    /* SPLICE_F_NONBLOCK covers the pipe. Any other end that can wait needs a trial. */
    bool pipes_wait = ends.flags_arg < 0 || !(call.arg[ends.flags_arg] & SPLICE_F_NONBLOCK);
    if (ends.flags_arg >= 0)
        call.arg[ends.flags_arg] |= SPLICE_F_NONBLOCK;
    int blocker = is_socket(entries[IN]) || is_event_file(entries[IN]) ? IN
                  : is_socket(entries[OUT]) || ends.flags_arg < 0      ? OUT
                                                                       : -1;
    if (blocker >= 0 && (!entries[blocker] || is_nonblocking(ends.fd[blocker], entries[blocker])))
        blocker = -1;
    /* O_DIRECT could not go on from wherever a try had stopped. */
    if (blocker == OUT && kind_of(entries[IN]) == KIND_SLOW_FILE)
        return on_helper(original, ends.fd[OUT]);
    if (blocker == OUT && calls_may_block() && sendfile_fits(original, ends.fd[OUT]))
        return host_make(original);
    struct blocking blocking[2] = {0};
    for (int i = IN; i <= OUT; i++)
        if (entries[i])
            blocking[i] = blocking_begin(ends.fd[i], entries[i], FD_OBSERVERS);

    /* A blocking socket takes all that the source has; a pipe takes what fits. */
    bool fills = blocker == OUT && is_socket(entries[OUT]) && ends.size_arg >= 0;
    long done = 0, result;
    for (;;) {
        result = attempt(&call, &ends, blocker, entries[OUT]);
        if (result > 0) {
            done += result;
            if (!fills || !(call.arg[ends.size_arg] -= result))
                break;
        } else if (result != -EAGAIN || (result = ends_wait(blocking, entries, pipes_wait))) {
            break;
        }
        if (done && (events_now(ends.fd[OUT], 0) ||
                     (can_wait(entries[IN]) && !events_now(ends.fd[IN], POLLIN))))
            break;
        /* These calls name the numbers, so they cannot follow a closed one. */
        if (blocking[IN].use.ghost || blocking[OUT].use.ghost) {
            result = -EBADF;
            break;
        }
    }
    fd_use_end(&blocking[IN].use);
    fd_use_end(&blocking[OUT].use);
    return done ? done : result;
}
