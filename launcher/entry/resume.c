#include "launcher/entry/resume.h"

#include "base/clock.h"
#include "io/request.h"
#include "launcher/thread/probe.h"

#include <linux/futex.h>

/* == Time == */

/* select and ppoll write back the time that is left, so they can simply be made again. */
const uint8_t resume_timeout_places[] = {
    [SYS_nanosleep] = 1,
    [SYS_clock_nanosleep] = 3,
    [SYS_rt_sigtimedwait] = 3,
    [SYS_futex] = 4,
    [SYS_semtimedop] = 4,
    [SYS_io_getevents] = 5,
    [SYS_io_pgetevents] = 5,
    [SYS_epoll_pwait2] = 4,
    [SYS_poll] = TIMEOUT_IN_MS | 3,
    [SYS_epoll_wait] = TIMEOUT_IN_MS | 4,
    [SYS_epoll_pwait] = TIMEOUT_IN_MS | 4,
};

/* This is the deadline of the thread's latest call that had a relative timeout. */
static THREAD_LOCAL int64_t deadline;

/* Returns the index of the call's timeout if that is a length of real time, or else -1. */
INLINE int timeout_index(const struct sys_call *call)
{
    const long *arg = call->arg;
    if ((unsigned long)call->number >= count_of(resume_timeout_places) ||
        (call->number == SYS_futex && (arg[1] & FUTEX_CMD_MASK) != FUTEX_WAIT) ||
        (call->number == SYS_clock_nanosleep &&
         (arg[1] & TIMER_ABSTIME || (int)arg[0] < 0 || (int)arg[0] == CLOCK_PROCESS_CPUTIME_ID)))
        return -1;
    int place = resume_timeout_places[call->number], index = (place & ~TIMEOUT_IN_MS) - 1;
    return place && (place & TIMEOUT_IN_MS ? (int)arg[index] > 0 : arg[index] != 0) ? index : -1;
}

void resume_note_deadline(const struct sys_call *call)
{
    int index = timeout_index(call);
    if (index < 0)
        return;
    const struct timespec *time = (const struct timespec *)call->arg[index];
    if (resume_timeout_places[call->number] & TIMEOUT_IN_MS)
        deadline = deadline_after((int)call->arg[index] * MILLISECOND);
    else if (probe_read(time, sizeof *time) && timespec_valid(time))
        deadline = deadline_after(timespec_to_ns(time));
    else
        deadline = NEVER;
}

bool resume_has_deadline(const struct sys_call *call)
{
    return timeout_index(call) >= 0 && deadline != NEVER;
}

static long resume_wait(struct sys_call call, long (*make)(const struct sys_call *))
{
    int64_t left = deadline_left(deadline);
    struct timespec time = timespec_from_ns(left);
    call.arg[timeout_index(&call)] = resume_timeout_places[call.number] & TIMEOUT_IN_MS
                                         ? (left + MILLISECOND - 1) / MILLISECOND
                                         : (long)&time;
    return make(&call);
}

/* == Bytes == */

/* The call has moved some bytes, so the kernel has accepted its pointers. Returns a request for
 * none if the call is not one that waits to move them all. */
static struct request request_of(const struct sys_call *call)
{
    const long *arg = call->arg;
    const struct msghdr *message = (const struct msghdr *)arg[1];
    if (call->number == SYS_writev)
        return (struct request){.vector = (const struct iovec *)arg[1], .count = (int)arg[2]};
    if (call->number == SYS_sendmsg)
        return (struct request){.vector = message->msg_iov, .count = (int)message->msg_iovlen};
    bool is_whole = call->number == SYS_write || call->number == SYS_sendto ||
                    (call->number == SYS_recvfrom && arg[3] == MSG_WAITALL);
    return (struct request){.buffer = {(void *)arg[1], is_whole ? arg[2] : 0}};
}

bool resume_has_bytes(const struct sys_call *call, long result)
{
    if (result <= 0)
        return false;
    struct request request = request_of(call);
    if (!request_advance(&request, result))
        return false;
    enum kind kind = kind_of(describe((int)call->arg[0]));
    return kind == KIND_TCP || kind == KIND_STREAM || kind == KIND_PIPE || kind == KIND_TERMINAL;
}

/* Each piece keeps the number of the call, since a sandbox may allow no other. */
static long resume_transfer(const struct sys_call *call, long moved,
                            long (*make)(const struct sys_call *))
{
    struct request request = request_of(call);
    for (bool is_last = false; moved > 0 && request_advance(&request, moved) && !is_last;) {
        int count;
        const struct iovec *parts = request_parts(&request, &count);
        struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
        struct sys_call piece = {
            call->number,
            {call->arg[0], (long)parts->iov_base, (long)parts->iov_len, call->arg[3]}};
        if (call->number == SYS_writev)
            piece = SYS_CALL(writev, call->arg[0], parts, count);
        else if (call->number == SYS_sendmsg)
            piece = SYS_CALL(sendmsg, call->arg[0], &message, call->arg[2]);
        moved = make(&piece);
        is_last = parts != &request.buffer || (size_t)moved != parts->iov_len;
    }
    return (long)request.done;
}

long resume(const struct sys_call *call, long result, long (*make)(const struct sys_call *))
{
    return result > 0 ? resume_transfer(call, result, make) : resume_wait(*call, make);
}
