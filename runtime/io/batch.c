/* recvmmsg and sendmmsg move as many messages as go at once in one call, and the rest one by one.
 */
#include "io/broken.h"
#include "io/io.h"
#include "io/request.h"

static long batch_now(long number, int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    long error = !fd_be_fair(env_peek(), fd)
                     ? -EBADF
                     : broken_error(fd, fd_find(fd), number == SYS_sendmmsg ? OUT : IN);
    if (error)
        return error;
    long done =
        HOST_BRIEFLY(sys_gate(fd, (long)messages, count, flags | MSG_DONTWAIT, 0, 0, number));
    return io_note_messages(done, messages, number == SYS_sendmmsg);
}

long io_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                 struct timespec *timeout)
{
    /* The kernel looks at this timeout only after each message. */
    int64_t deadline = io_deadline(timeout);
    if (deadline < 0)
        return deadline;
    long done = 0, result = 0;
    bool one_by_one = !(flags & MSG_DONTWAIT) &&
                      (timeout || flags & MSG_WAITALL || load_relaxed(&low_water_in_use));
    while (done < count) {
        result = one_by_one ? -EAGAIN
                            : batch_now(SYS_recvmmsg, fd, messages + done, count - done, flags);
        if (result == -EAGAIN && !(flags & MSG_DONTWAIT)) {
            result = io_recvmsg(fd, &messages[done].msg_hdr, flags & ~MSG_WAITFORONE);
            if (result >= 0) {
                messages[done].msg_len = result;
                result = 1;
            }
        }
        if (result < 0)
            break;
        done += result;
        if (flags & MSG_WAITFORONE) {
            flags |= MSG_DONTWAIT;
            one_by_one = false;
        }
        if (timeout)
            *timeout = timespec_from_ns(deadline_left(deadline));
        if (deadline_passed(deadline))
            break;
    }
    return done ? done : result;
}

long io_sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    struct fd_entry *entry = describe(fd);
    if (!entry || !count || flags & MSG_DONTWAIT)
        return batch_now(SYS_sendmmsg, fd, messages, count, flags);
    bool whole = kind_of(entry) == KIND_PACKETS;
    long done = whole ? batch_now(SYS_sendmmsg, fd, messages, count, flags) : 0;
    if (done < 0 && done != -EAGAIN)
        return done;
    for (done = max_of(done, 0); done < min_of(count, UIO_MAXIOV);) {
        struct msghdr *message = &messages[done].msg_hdr;
        long size = io_sendmsg(fd, message, flags);
        if (size < 0)
            return done ? done : size;
        messages[done++].msg_len = size;
        for (size_t i = 0; i < message->msg_iovlen; i++)
            size -= (long)message->msg_iov[i].iov_len;
        if (size)
            break;
    }
    return done;
}
