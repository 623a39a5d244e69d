#include "launcher/thread/identity.h"

#include "base/clock.h"
#include "io/io.h"
#include "launcher/thread/cpu_time.h"
#include "launcher/thread/join.h"
#include "launcher/thread/probe.h"
#include "launcher/thread/waits.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>

long gettid_call(struct sys_call *call)
{
    (void)call;
    return thread_self->id;
}

long set_tid_address_call(struct sys_call *call)
{
    join_word_set(thread_self, (uint32_t *)call->arg[0]);
    return thread_self->id;
}

long tid_address_call(struct sys_call *call)
{
    long error = sys_make(call);
    if (!error)
        *(uint32_t **)call->arg[1] = thread_self->clear_id;
    return error;
}

int clock_thread_id(clockid_t clock)
{
    int id = cpu_clock_thread(clock);
    return id < 0 ? 0 : id ? id : thread_self->id;
}

/* Returns -1 if it is no thread of ours. */
static int64_t cpu_time_by_id(int id)
{
    struct thread *thread = thread_lock(id);
    if (!thread)
        return -1;
    int64_t time = cpu_time_of(thread);
    spin_drop(&threads.lock);
    return time;
}

long clock_call(struct sys_call *call)
{
    int id = clock_thread_id((clockid_t)call->arg[0]);
    int64_t time = id ? cpu_time_by_id(id) : -1;
    if (time < 0)
        return sys_make(call);
    call->arg[0] = CLOCK_MONOTONIC;
    long error = sys_make(call);
    if (!error && call->number == SYS_clock_gettime)
        *(struct timespec *)call->arg[1] = timespec_from_ns(time);
    return error;
}

/* A thread's clock runs no faster than the wall's, so each sleep can be for all that is left. */
long clock_nanosleep_call(struct sys_call *call)
{
    int id = clock_thread_id((clockid_t)call->arg[0]);
    int64_t now = id ? cpu_time_by_id(id) : -1;
    if (likely(now < 0))
        return checked_clock_nanosleep(call);
    const struct timespec *time = (const struct timespec *)call->arg[2];
    bool absolute = call->arg[1] & TIMER_ABSTIME;
    struct timespec *left = absolute ? NULL : (struct timespec *)call->arg[3];
    if (!probe_read(time, sizeof *time) || !probe_optional(NULL, left, sizeof *left))
        return -EFAULT;
    if (id == thread_self->id || !timespec_valid(time))
        return -EINVAL;
    int64_t rest = timespec_to_ns(time) - (absolute ? now : 0);
    long error = 0;
    while (rest > 0 && !error) {
        struct timespec step = timespec_from_ns(max_of(rest, MILLISECOND));
        error = io_sleep(CLOCK_MONOTONIC, 0, &step, NULL);
        int64_t used = max_of(cpu_time_by_id(id) - now, 0);
        now += used;
        rest -= used;
    }
    if (error && left)
        *left = timespec_from_ns(max_of(rest, 0));
    return error;
}

long getrusage_call(struct sys_call *call)
{
    long error = sys_make(call);
    if (!error && (int)call->arg[0] == RUSAGE_THREAD) {
        struct rusage *usage = (struct rusage *)call->arg[1];
        struct timespec time = timespec_from_ns(cpu_time_by_id(0));
        usage->ru_utime = (struct timeval){time.tv_sec, time.tv_nsec / 1000};
        usage->ru_stime = (struct timeval){0};
    }
    return error;
}

static long name_set(int id, const char *text, size_t size)
{
    char name[sizeof thread_self->name] = "";
    memcpy(name, text, strnlen(text, min_of(size, sizeof name - 1)));
    struct thread *thread = thread_lock(id);
    if (!thread)
        return -ESRCH;
    memcpy(thread->name, name, sizeof name);
    struct carrier *named = thread == threads.leader ? carrier_first : NULL;
    if (thread == thread_self && carrier_self->bound)
        named = carrier_self;
    spin_drop(&threads.lock);
    return named ? carrier_call(named, &SYS_CALL(prctl, PR_SET_NAME, name)) : 0;
}

long name_set_call(struct sys_call *call)
{
    const char *name = (const char *)call->arg[1];
    return probe_read(name, 1) ? name_set(0, name, SIZE_MAX) : -EFAULT;
}

long name_get_call(struct sys_call *call)
{
    if (!probe_write((void *)call->arg[1], sizeof thread_self->name))
        return -EFAULT;
    memcpy((void *)call->arg[1], thread_self->name, sizeof thread_self->name);
    return 0;
}

long name_write_call(struct sys_call *call)
{
    const char *name = (const char *)call->arg[1];
    if (!probe_read(name, 1))
        return -EFAULT;
    long error = name_set(thread_self->name_target, name, call->arg[2]);
    return error ? error : call->arg[2];
}

long id_first_call(struct sys_call *call)
{
    call->arg[0] = thread_kernel_id(call->arg[0]);
    return HOST_BRIEFLY(sys_make(call));
}

long kcmp_call(struct sys_call *call)
{
    call->arg[1] = thread_kernel_id(call->arg[1]);
    return id_first_call(call);
}

long capget_call(struct sys_call *call)
{
    const struct __user_cap_header_struct *header = (const void *)call->arg[0];
    if (!probe_read(header, sizeof *header) || header->pid <= THREAD_ID_FIRST)
        return sys_make(call);
    struct __user_cap_header_struct real = {header->version, thread_kernel_id(header->pid)};
    return sys(capget, &real, call->arg[1]);
}
