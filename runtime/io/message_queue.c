/* A POSIX message queue can be polled, and a call whose time has passed is a try. */
#include "io/blocking.h"
#include "io/io.h"

enum { UNTIL = 4 }; /* This argument is the absolute time. */

long io_message_queue(const struct sys_call *call)
{
    int fd = (int)call->arg[0];
    const struct timespec *until = (const struct timespec *)call->arg[UNTIL];
    if (!fd_be_fair(env_peek(), fd))
        return -EBADF;
    /* The kernel checks the time before the descriptor. */
    long result = until ? sys_gate(-1, 0, 0, 0, (long)until, 0, call->number) : -EBADF;
    if (result != -EBADF)
        return result;
    struct sys_call attempt = *call;
    attempt.arg[UNTIL] = (long)&(struct timespec){0};
    if ((result = HOST_BRIEFLY(sys_make(&attempt))) != -ETIMEDOUT)
        return result;
    struct fd_entry *entry = fd_entry_of(fd);
    if (!entry)
        return -ENOMEM;

    bool sends = call->number == SYS_mq_timedsend;
    struct fd_use use = fd_use_begin(fd, entry, sends ? FD_WRITERS : FD_READERS);
    /* The clock may be set back meanwhile, so each wait reads it anew. */
    for (int64_t deadline;
         result == -ETIMEDOUT &&
         (deadline = until ? deadline_at(CLOCK_REALTIME, until) : NEVER) != AT_ONCE;) {
        int error = fd_wait(&use, sends ? POLLOUT : POLLIN, "message queue", deadline);
        if (error && !wait_timed_out(routine_peek(), error)) {
            result = result_of_wait(error);
            break;
        }
        attempt.arg[0] = use.fd;
        result = HOST_BRIEFLY(sys_make(&attempt));
    }
    fd_use_end(&use);
    return result;
}
