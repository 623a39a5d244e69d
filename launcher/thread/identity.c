#include "launcher/thread/identity.h"

#include "base/clock.h"
#include "base/pool.h"
#include "io/io.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/probe.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

enum { CLOCK_PER_THREAD = 4, NICE_BASE = 20, IOPRIO_OF_PROCESS = 1 };

/* The start of the kernel's struct sched_attr. */
struct schedule {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
};

struct wishes {
    cpu_set_t cpus;
    long cpus_size;
    struct schedule schedule;
    uint64_t schedule_rest[3];
    long io_priority;
    bool cpus_set, policy_set, nice_set, io_priority_set;
};

bool identity_inherit(struct thread *thread, const struct thread *parent)
{
    memcpy(thread->name, parent->name, sizeof thread->name);
    if (parent->wishes && (thread->wishes = pool_alloc(sizeof *thread->wishes)))
        *thread->wishes = *parent->wishes;
    return !parent->wishes || thread->wishes;
}

void identity_free(struct thread *thread)
{
    pool_free(thread->wishes, sizeof *thread->wishes);
}

static struct wishes *wishes_of(struct thread *thread)
{
    if (!thread->wishes && (thread->wishes = pool_zalloc(sizeof *thread->wishes))) {
        struct wishes *wishes = thread->wishes;
        wishes->cpus_size = sys(sched_getaffinity, 0, sizeof wishes->cpus, &wishes->cpus);
        sys(sched_getattr, 0, &wishes->schedule,
            sizeof wishes->schedule + sizeof wishes->schedule_rest, 0);
        wishes->io_priority = sys(ioprio_get, IOPRIO_OF_PROCESS, 0);
    }
    return thread->wishes;
}

static long affinity_set(struct wishes *wishes, size_t size, const void *wanted)
{
    cpu_set_t cpus = {0}, usable = {0};
    if (size && !probe_read(wanted, min_of(size, sizeof cpus)))
        return -EFAULT;
    memcpy(&cpus, wanted, min_of(size, sizeof cpus));
    sys(sched_getaffinity, 0, sizeof usable, &usable);
    CPU_AND(&usable, &usable, &cpus);
    /* The process may be confined to fewer CPUs than a thread is allowed to ask for. */
    for (long cpu = 0; cpu < wishes->cpus_size * 8 && !CPU_COUNT(&usable); cpu++) {
        char path[48];
        (void)snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%ld", cpu);
        if (CPU_ISSET(cpu, &cpus) && !sys(access, path, F_OK))
            CPU_SET(cpu, &usable);
    }
    if (!CPU_COUNT(&usable))
        return -EINVAL;
    wishes->cpus = usable;
    wishes->cpus_set = true;
    return 0;
}

static long policy_set(struct wishes *wishes, int policy, int priority)
{
    int plain = policy & ~SCHED_RESET_ON_FORK;
    long lowest = sys(sched_get_priority_min, plain);
    if (lowest < 0 || priority < lowest || priority > sys(sched_get_priority_max, plain))
        return -EINVAL;
    wishes->schedule.policy = policy;
    wishes->schedule.priority = priority;
    wishes->policy_set = true;
    return 0;
}

static long wishes_call(struct wishes *wishes, const struct sys_call *call)
{
    const long *arg = call->arg;
    struct schedule *schedule = &wishes->schedule;
    switch (call->number) {
    case SYS_sched_setaffinity:
        return affinity_set(wishes, (unsigned)arg[1], (void *)arg[2]);
    case SYS_sched_getaffinity: {
        long size = sys(sched_getaffinity, 0, arg[1], arg[2]);
        if (size > 0)
            memcpy((void *)arg[2], &wishes->cpus, min_of((size_t)size, sizeof wishes->cpus));
        return size;
    }
    case SYS_sched_setscheduler:
        return arg[2] ? policy_set(wishes, (int)arg[1], *(int *)arg[2]) : -EINVAL;
    case SYS_sched_setparam:
        return arg[1] ? policy_set(wishes, (int)schedule->policy, *(int *)arg[1]) : -EINVAL;
    case SYS_sched_getscheduler:
        return schedule->policy;
    case SYS_sched_getparam:
        return arg[1] ? (*(int *)arg[1] = (int)schedule->priority, 0) : -EINVAL;
    case SYS_sched_setattr: {
        const struct schedule *wanted = (const struct schedule *)arg[1];
        long error =
            wanted ? policy_set(wishes, (int)wanted->policy, (int)wanted->priority) : -EINVAL;
        schedule->nice = error ? schedule->nice : wanted->nice;
        wishes->nice_set |= !error;
        return error;
    }
    case SYS_sched_getattr: {
        long error = sys(sched_getattr, 0, arg[1], arg[2], arg[3]);
        if (!error)
            memcpy((char *)arg[1] + sizeof schedule->size, &schedule->policy,
                   sizeof *schedule - sizeof schedule->size);
        return error;
    }
    case SYS_setpriority:
        schedule->nice = min_of(max_of((int)arg[2], -NICE_BASE), NICE_BASE - 1);
        wishes->nice_set = true;
        return 0;
    case SYS_getpriority:
        return NICE_BASE - schedule->nice;
    case SYS_ioprio_set:
        wishes->io_priority = (int)arg[2];
        wishes->io_priority_set = true;
        return 0;
    default:
        return wishes->io_priority;
    }
}

void identity_apply(const struct thread *thread)
{
    const struct wishes *wishes = thread->wishes;
    if (!wishes)
        return;
    const struct schedule *schedule = &wishes->schedule;
    if (wishes->cpus_set)
        sys(sched_setaffinity, 0, sizeof wishes->cpus, &wishes->cpus);
    if (wishes->policy_set && !(schedule->policy & SCHED_RESET_ON_FORK))
        sys(sched_setscheduler, 0, schedule->policy, &schedule->priority);
    if (wishes->nice_set)
        sys(setpriority, PRIO_PROCESS, 0, schedule->nice);
    if (wishes->io_priority_set)
        sys(ioprio_set, IOPRIO_OF_PROCESS, 0, wishes->io_priority);
}

static long wish(struct sys_call *call, int id)
{
    struct thread *thread = thread_lock(id);
    if (!thread)
        return sys_make(call);
    long result;
    /* For a program that has only ever had one thread, there is nobody else to affect. */
    if (!thread->wishes && threads.count == 1 && thread == threads.leader && carrier_count == 1)
        result = sys_make(call);
    else
        result = wishes_of(thread) ? wishes_call(thread->wishes, call) : -ENOMEM;
    spin_drop(&threads.lock);
    return result;
}

int clock_thread_id(clockid_t clock)
{
    if (clock != CLOCK_THREAD_CPUTIME_ID && (clock >= 0 || !(clock & CLOCK_PER_THREAD)))
        return 0;
    int id = clock < 0 ? ~(clock >> 3) : 0;
    return id ? id : thread_self->id;
}

/* -1 if it is no thread of ours. */
static int64_t cpu_time_of(int id)
{
    struct thread *thread = thread_lock(id);
    if (!thread)
        return -1;
    if (thread == thread_self)
        carrier_charge(true);
    int64_t time = load_relaxed(&thread->cpu_time);
    spin_drop(&threads.lock);
    return time;
}

static long clock_call(struct sys_call *call)
{
    int id = clock_thread_id((clockid_t)call->arg[0]);
    int64_t time = id ? cpu_time_of(id) : -1;
    if (time < 0)
        return sys_make(call);
    call->arg[0] = CLOCK_MONOTONIC;
    long error = sys_make(call);
    if (!error && call->number == SYS_clock_gettime)
        *(struct timespec *)call->arg[1] = timespec_from_ns(time);
    return error;
}

/* A thread's clock runs no faster than the wall's, so each sleep can be for all that is left. */
static long sleep_call(const struct sys_call *call)
{
    int id = clock_thread_id((clockid_t)call->arg[0]);
    int64_t now = id ? cpu_time_of(id) : -1;
    if (likely(now < 0))
        return io_call(call);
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
        int64_t used = max_of(cpu_time_of(id) - now, 0);
        now += used;
        rest -= used;
    }
    if (error && left)
        *left = timespec_from_ns(max_of(rest, 0));
    return error;
}

static long usage_call(const struct sys_call *call)
{
    long error = sys_make(call);
    if (!error && (int)call->arg[0] == RUSAGE_THREAD) {
        struct rusage *usage = (struct rusage *)call->arg[1];
        struct timespec time = timespec_from_ns(cpu_time_of(0));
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
    bool names_process = thread == threads.leader;
    spin_drop(&threads.lock);
    return names_process ? carrier_call(carrier_first, &SYS_CALL(prctl, PR_SET_NAME, name)) : 0;
}

int identity_real_id(long id)
{
    struct thread *thread = (int)id > THREAD_ID_FIRST ? thread_lock((int)id) : NULL;
    if (thread)
        spin_drop(&threads.lock);
    return thread ? threads.process_id : (int)id;
}

static long owner_call(struct sys_call *call)
{
    struct f_owner_ex owner = {F_OWNER_PID, 0};
    if ((int)call->arg[1] == F_SETOWN) {
        call->arg[2] = identity_real_id(call->arg[2]);
    } else if (call->arg[2] &&
               (owner.pid = identity_real_id(((struct f_owner_ex *)call->arg[2])->pid)) ==
                   threads.process_id &&
               ((struct f_owner_ex *)call->arg[2])->type != F_OWNER_PGRP) {
        call->arg[2] = (long)&owner;
    }
    return sys_make(call);
}

long identity_call(struct sys_call *call)
{
    struct thread *self = thread_self;
    long *arg = call->arg;
    switch (call->number) {
    case SYS_prctl:
        if ((int)arg[0] == PR_SET_NAME)
            return probe_read((void *)arg[1], 1) ? name_set(0, (const char *)arg[1], SIZE_MAX)
                                                 : -EFAULT;
        if (!probe_write((void *)arg[1], sizeof self->name))
            return -EFAULT;
        memcpy((void *)arg[1], self->name, sizeof self->name);
        return 0;
    case SYS_write: {
        long error = name_set(self->name_target, (const char *)arg[1], arg[2]);
        return error ? error : arg[2];
    }
    case SYS_clock_gettime:
    case SYS_clock_getres:
        return clock_call(call);
    case SYS_clock_nanosleep:
        return sleep_call(call);
    case SYS_getrusage:
        return usage_call(call);
    case SYS_get_robust_list: {
        struct thread *thread = thread_lock((int)arg[0]);
        if (!thread)
            return sys_make(call);
        struct robust_list_head *head = thread->robust_list;
        spin_drop(&threads.lock);
        long error = sys(get_robust_list, 0, arg[1], arg[2]);
        return error ? error : (*(struct robust_list_head **)arg[1] = head, 0);
    }
    case SYS_setpriority:
    case SYS_getpriority:
        return (int)arg[0] == PRIO_PROCESS ? wish(call, (int)arg[1]) : sys_make(call);
    case SYS_ioprio_set:
    case SYS_ioprio_get:
        return (int)arg[0] == IOPRIO_OF_PROCESS ? wish(call, (int)arg[1]) : sys_make(call);
    case SYS_sched_setaffinity:
    case SYS_sched_getaffinity:
    case SYS_sched_setparam:
    case SYS_sched_getparam:
    case SYS_sched_setscheduler:
    case SYS_sched_getscheduler:
    case SYS_sched_setattr:
    case SYS_sched_getattr:
        return wish(call, (int)arg[0]);
    case SYS_fcntl:
        return owner_call(call);
    case SYS_capget: {
        struct __user_cap_header_struct *header = (void *)arg[0];
        if (!probe_read(header, sizeof *header) || header->pid <= THREAD_ID_FIRST)
            return sys_make(call);
        return sys(
            capget,
            &((struct __user_cap_header_struct){header->version, identity_real_id(header->pid)}),
            arg[1]);
    }
    case SYS_kcmp:
        arg[0] = identity_real_id(arg[0]);
        /* fallthrough */
    case SYS_perf_event_open:
        arg[1] = identity_real_id(arg[1]);
        return io_call(call);
    default:
        arg[0] = identity_real_id(arg[0]);
        return sys_make(call);
    }
}
