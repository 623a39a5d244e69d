/* A waiting io_uring_enter. Requests belong to the kernel thread that submits them, and some rings
 * admit only that thread, so it is not given to a helper. Instead the ring's descriptor is polled:
 * it is readable while there are completions. */
#include "base/linux.h"
#include "io/blocking.h"
#include "io/helper.h"
#include "io/io.h"

#include <stdio.h>

#define RECHECK_INTERVAL MILLISECOND

/* Enters to collect completions, without waiting. -ETIME if there are too few. */
static long collect(const long *arg, unsigned flags)
{
    struct uring_wait_arg extra = {.ts = (uintptr_t) & (struct timespec){0}};
    return sys(io_uring_enter, arg[0], 0, arg[2], flags | URING_EXT_ARG, &extra, sizeof extra);
}

/* The kernel does not report a timeout once there is any completion at all. */
static bool has_too_few(int fd, unsigned wanted)
{
    char path[40];
    (void)snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    long head = sys_proc_field(path, "CqHead:"), tail = sys_proc_field(path, "CqTail:");
    return head >= 0 && (uint32_t)(tail - head) < wanted;
}

/* The timeout is at an offset in memory that was registered with the ring, so only the kernel can
 * find it. A ring that admits one thread refuses the helper, and then the caller's thread waits. */
static long wait_in_kernel(const struct sys_call *call)
{
    const long *arg = call->arg;
    struct sys_call wait = *call;
    wait.arg[1] = 0;
    long submitted =
        sys(io_uring_enter, arg[0], arg[1], 0, arg[3] & URING_REGISTERED_RING, NULL, 0);
    if (submitted < 0 || submitted != (unsigned)arg[1])
        return submitted;
    long result = arg[3] & URING_REGISTERED_RING
                      ? -EEXIST
                      : unrestarted(helper_call(LANE_ENDLESS, "io_uring", &wait, 0));
    if (result == -EEXIST)
        result = sys_make(&wait);
    return submitted ? submitted : result;
}

long io_uring_wait(const struct sys_call *call)
{
    const long *arg = call->arg;
    unsigned flags = arg[3], wanted = arg[2];
    if (!(flags & URING_GETEVENTS) || !wanted)
        return sys_make(call);
    if (flags & URING_EXT_ARG && flags & URING_EXT_ARG_REG)
        return wait_in_kernel(call);
    const struct uring_wait_arg *extra = flags & URING_EXT_ARG ? (void *)arg[4] : NULL;
    const struct timespec *timeout = extra ? (const struct timespec *)extra->ts : NULL;
    int64_t deadline =
        timeout && flags & URING_ABS_TIMER ? timespec_to_ns(timeout) : io_deadline(timeout);
    long submitted = sys(io_uring_enter, arg[0], arg[1], 0, flags & ~URING_EXT_ARG, NULL, 0);
    if (submitted < 0 || submitted != (unsigned)arg[1])
        return submitted;

    routine_t *co = routine_peek();
    struct pollfd ring = {flags & URING_REGISTERED_RING ? -1 : (int)arg[0], POLLIN, 0};
    long result;
    while ((result = collect(arg, flags)) == -ETIME ||
           (!result && wanted > 1 && has_too_few(ring.fd, wanted))) {
        if (deadline_passed(deadline))
            break;
        int64_t until = ring.fd < 0 ? deadline_after(RECHECK_INTERVAL) : NEVER;
        int error = fds_wait(co->env, &ring, 1, "io_uring", min_of(until, deadline), &(size_t){0});
        if (error && !wait_timed_out(co, error)) {
            result = -error;
            break;
        }
    }
    return submitted ? submitted : result;
}
