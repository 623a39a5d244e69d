#include "launcher/thread/sched_attrs.h"

#include "base/pool.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/probe.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { NICE_BASE = 20, IOPRIO_OF_PROCESS = 1, NO_THREAD = -1 };

/* The start of the kernel's struct sched_attr. */
struct schedule {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
};

struct sched_attrs {
    cpu_set_t cpus;
    long cpus_size;
    struct schedule schedule;
    uint64_t schedule_rest[3];
    long io_priority;
    bool cpus_set, policy_set, nice_set, io_priority_set;
};

bool sched_attrs_inherit(struct thread *thread, const struct thread *parent)
{
    if (parent->sched_attrs && (thread->sched_attrs = pool_alloc(sizeof *thread->sched_attrs)))
        *thread->sched_attrs = *parent->sched_attrs;
    return !parent->sched_attrs || thread->sched_attrs;
}

void sched_attrs_free(struct thread *thread)
{
    pool_free(thread->sched_attrs, sizeof *thread->sched_attrs);
}

static struct sched_attrs *attrs_of(struct thread *thread)
{
    if (!thread->sched_attrs && (thread->sched_attrs = pool_zalloc(sizeof *thread->sched_attrs))) {
        struct sched_attrs *attrs = thread->sched_attrs;
        attrs->cpus_size = sys(sched_getaffinity, 0, sizeof attrs->cpus, &attrs->cpus);
        sys(sched_getattr, 0, &attrs->schedule,
            sizeof attrs->schedule + sizeof attrs->schedule_rest, 0);
        attrs->io_priority = sys(ioprio_get, IOPRIO_OF_PROCESS, 0);
    }
    return thread->sched_attrs;
}

void sched_attrs_apply(const struct thread *thread)
{
    const struct sched_attrs *attrs = thread->sched_attrs;
    if (!attrs)
        return;
    const struct schedule *schedule = &attrs->schedule;
    if (attrs->cpus_set)
        sys(sched_setaffinity, 0, sizeof attrs->cpus, &attrs->cpus);
    if (attrs->policy_set && !(schedule->policy & SCHED_RESET_ON_FORK))
        sys(sched_setscheduler, 0, schedule->policy, &schedule->priority);
    if (attrs->nice_set)
        sys(setpriority, PRIO_PROCESS, 0, schedule->nice);
    if (attrs->io_priority_set)
        sys(ioprio_set, IOPRIO_OF_PROCESS, 0, attrs->io_priority);
}

static long with_attrs(struct sys_call *call, int id,
                       long (*emulate)(struct sched_attrs *attrs, const long *arg))
{
    struct thread *thread = thread_lock(id);
    if (!thread)
        return sys_make(call);
    long result;
    /* For a program that has only ever had one thread, there is nobody else to affect. */
    if (!thread->sched_attrs && threads.count == 1 && thread == threads.leader &&
        carrier_count == 1)
        result = sys_make(call);
    else
        result = attrs_of(thread) ? emulate(thread->sched_attrs, call->arg) : -ENOMEM;
    spin_drop(&threads.lock);
    return result;
}

/* Defines the handler NAME_call, for a call about the thread `id`. The body that follows gets that
 * thread's `attrs` and the call's `arg`, and runs under threads.lock. */
#define ATTRS_CALL(name, id)                                                                       \
    static long emulate_##name(struct sched_attrs *attrs, const long *arg);                        \
    long name##_call(struct sys_call *call)                                                        \
    {                                                                                              \
        const long *arg = call->arg;                                                               \
        return with_attrs(call, (int)(id), emulate_##name);                                        \
    }                                                                                              \
    static long emulate_##name(struct sched_attrs *attrs, const long *arg __attribute__((unused)))

/* The id in a call whose first argument says what kind of thing the second names. */
#define ID_IF(kind) ((int)arg[0] == (kind) ? arg[1] : NO_THREAD)

ATTRS_CALL(sched_setaffinity, arg[0])
{
    size_t size = (unsigned)arg[1];
    const void *wanted = (const void *)arg[2];
    cpu_set_t cpus = {0}, usable = {0};
    if (size && !probe_read(wanted, min_of(size, sizeof cpus)))
        return -EFAULT;
    memcpy(&cpus, wanted, min_of(size, sizeof cpus));
    sys(sched_getaffinity, 0, sizeof usable, &usable);
    CPU_AND(&usable, &usable, &cpus);
    /* The process may be confined to fewer CPUs than a thread is allowed to ask for. */
    for (long cpu = 0; cpu < attrs->cpus_size * 8 && !CPU_COUNT(&usable); cpu++) {
        char path[48];
        (void)snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%ld", cpu);
        if (CPU_ISSET(cpu, &cpus) && !sys(access, path, F_OK))
            CPU_SET(cpu, &usable);
    }
    if (!CPU_COUNT(&usable))
        return -EINVAL;
    attrs->cpus = usable;
    attrs->cpus_set = true;
    return 0;
}

ATTRS_CALL(sched_getaffinity, arg[0])
{
    long size = sys(sched_getaffinity, 0, arg[1], arg[2]);
    if (size > 0)
        memcpy((void *)arg[2], &attrs->cpus, min_of((size_t)size, sizeof attrs->cpus));
    return size;
}

static long policy_set(struct sched_attrs *attrs, int policy, int priority)
{
    int plain = policy & ~SCHED_RESET_ON_FORK;
    long lowest = sys(sched_get_priority_min, plain);
    if (lowest < 0 || priority < lowest || priority > sys(sched_get_priority_max, plain))
        return -EINVAL;
    attrs->schedule.policy = policy;
    attrs->schedule.priority = priority;
    attrs->policy_set = true;
    return 0;
}

static long param_set(struct sched_attrs *attrs, int policy, const struct sched_param *param)
{
    if (!param)
        return -EINVAL;
    return probe_read(param, sizeof *param) ? policy_set(attrs, policy, param->sched_priority)
                                            : -EFAULT;
}

ATTRS_CALL(sched_setscheduler, arg[0])
{
    return param_set(attrs, (int)arg[1], (void *)arg[2]);
}

ATTRS_CALL(sched_getscheduler, arg[0])
{
    return attrs->schedule.policy;
}

ATTRS_CALL(sched_setparam, arg[0])
{
    return param_set(attrs, (int)attrs->schedule.policy, (void *)arg[1]);
}

ATTRS_CALL(sched_getparam, arg[0])
{
    long error = sys(sched_getparam, 0, arg[1]);
    if (!error)
        ((struct sched_param *)arg[1])->sched_priority = (int)attrs->schedule.priority;
    return error;
}

ATTRS_CALL(sched_setattr, arg[0])
{
    const struct schedule *wanted = (const struct schedule *)arg[1];
    if (!wanted)
        return -EINVAL;
    if (!probe_read(wanted, sizeof *wanted))
        return -EFAULT;
    long error = policy_set(attrs, (int)wanted->policy, (int)wanted->priority);
    if (!error) {
        attrs->schedule.nice = wanted->nice;
        attrs->nice_set = true;
    }
    return error;
}

ATTRS_CALL(sched_getattr, arg[0])
{
    const struct schedule *schedule = &attrs->schedule;
    long error = sys(sched_getattr, 0, arg[1], arg[2], arg[3]);
    if (!error)
        memcpy((char *)arg[1] + sizeof schedule->size, &schedule->policy,
               sizeof *schedule - sizeof schedule->size);
    return error;
}

ATTRS_CALL(setpriority, ID_IF(PRIO_PROCESS))
{
    attrs->schedule.nice = min_of(max_of((int)arg[2], -NICE_BASE), NICE_BASE - 1);
    attrs->nice_set = true;
    return 0;
}

ATTRS_CALL(getpriority, ID_IF(PRIO_PROCESS))
{
    return NICE_BASE - attrs->schedule.nice;
}

ATTRS_CALL(ioprio_set, ID_IF(IOPRIO_OF_PROCESS))
{
    attrs->io_priority = (int)arg[2];
    attrs->io_priority_set = true;
    return 0;
}

ATTRS_CALL(ioprio_get, ID_IF(IOPRIO_OF_PROCESS))
{
    return attrs->io_priority;
}
