/* These calls wait for a time, or for a child. */
#include "base/annotate.h"
#include "base/pool.h"
#include "io/blocking.h"
#include "io/helper.h"
#include "io/io.h"

#include <sys/wait.h>

/* Even no time at all lets the others run, as it does on threads. Returns 0 or -errno. */
INLINE long sleep_until(int64_t deadline)
{
    host_move_to_loop();
    int error = wait_until(env_peek(), "sleep", max_of(deadline, 1));
    return wait_timed_out(routine_peek(), error) ? 0 : -error;
}

static NOINLINE long sleep_on_clock(clockid_t clock, int flags, const struct timespec *time,
                                    struct timespec *left)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME &&
        clock != CLOCK_TAI) {
        return unrestarted(helper_call(LANE_ENDLESS, "sleep",
                                       &SYS_CALL(clock_nanosleep, clock, flags, time, left), 0));
    }
    if (!(flags & TIMER_ABSTIME))
        return io_sleep(CLOCK_MONOTONIC, 0, time, left);
    long result;
    /* The clock may be set back meanwhile. */
    while (!(result = sleep_until(deadline_at(clock, time))) && clock != CLOCK_MONOTONIC &&
           deadline_at(clock, time) != AT_ONCE)
        continue;
    return result;
}

long io_sleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
    if (unlikely(!time || !timespec_valid(time)))
        return time ? -EINVAL : -EFAULT;
    if (clock != CLOCK_MONOTONIC || flags & TIMER_ABSTIME)
        return sleep_on_clock(clock, flags, time, left);
    int64_t deadline = deadline_after(timespec_to_ns(time));
    long result = sleep_until(deadline);
    if (unlikely(result) && left)
        *left = deadline == NEVER ? *time : timespec_from_ns(deadline_left(deadline));
    return result;
}

static void pidfd_free(routine_t *co, void *arg)
{
    int *fd = arg;
    (void)co;
    fd_retire(*fd, false);
    fd_disown(fd, true);
    pool_free(fd, sizeof *fd);
}

/* Returns a descriptor that is readable once the process has ended, or NULL. */
static int *pidfd_new(routine_t *co, pid_t pid)
{
    /* valgrind complains of a system call that it does not know. */
    int *fd = !annotate_under_valgrind() ? pool_alloc(sizeof *fd) : NULL;
    if (!fd || !fd_own(fd, io_note_new(sys(pidfd_open, pid, 0)))) {
        pool_free(fd, sizeof *fd);
        return NULL;
    }
    if (cleanup_push(co, pidfd_free, fd))
        return fd;
    pidfd_free(co, fd);
    return NULL;
}

/* Returns -EAGAIN if no child has news. */
static long child_look(const struct sys_call *call)
{
    const long *arg = call->arg;
    if (call->number == SYS_wait4) {
        long pid = sys(wait4, arg[0], arg[1], arg[2] | WNOHANG, arg[3]);
        return pid ? pid : -EAGAIN;
    }
    siginfo_t ours, *info = arg[2] ? (siginfo_t *)arg[2] : &ours;
    long error = sys(waitid, arg[0], arg[1], info, arg[3] | WNOHANG, arg[4]);
    return error || info->si_pid ? error : -EAGAIN;
}

long io_wait_child(const struct sys_call *call)
{
    bool by_type = call->number == SYS_waitid;
    int options = (int)call->arg[by_type ? 3 : 2];
    pid_t pid = !by_type                     ? (pid_t)call->arg[0]
                : (int)call->arg[0] == P_PID ? (pid_t)call->arg[1]
                                             : 0;
    if (options & WNOHANG)
        return sys_make(call);
    long result = child_look(call);
    if (result != -EAGAIN)
        return result;
    routine_t *co = routine_peek();
    int *fd = pid > 0 && !(options & ~(WEXITED | WNOWAIT)) ? pidfd_new(co, pid) : NULL;
    if (!fd)
        return helper_call(LANE_ENDLESS, "child", call, 0);
    /* The stops of a traced child are news too and make no event, so this looks ever more seldom.
     */
    for (int64_t patience = 10 * MILLISECOND; result == -EAGAIN;
         patience *= patience < NEVER / 4 ? 4 : 1) {
        int error = fds_wait(co->env, &(struct pollfd){*fd, POLLIN, 0}, 1, "child",
                             deadline_after(patience), &(size_t){0});
        result = child_look(call);
        if (result == -EAGAIN && error && error != EBADF && !wait_timed_out(co, error))
            result = result_of_wait(error);
    }
    cleanup_run(co);
    return result;
}
