#include "launcher/process/priority.h"

#include "launcher/loop/bind.h"
#include "launcher/thread/probe.h"
#include "launcher/thread/thread.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>

enum { NICE_BASE = 20, IOPRIO_OF_THREAD = 1 };

/* Whether the call would leave the kernel thread with this id as it is. */
typedef bool keeps_fn(const long *arg, int kernel_id);

static long attribute_get(struct sys_call *call, long *id_argument)
{
    *id_argument = thread_kernel_id(*id_argument ? *id_argument : thread_self->id);
    return sys_make(call);
}

/* Libraries often set the defaults on each new thread, which need not cost a kernel thread. */
static long attribute_set(struct sys_call *call, long *id_argument, keeps_fn *keeps)
{
    int id = (int)*id_argument ? (int)*id_argument : thread_self->id;
    if (!thread_id_is_ours(id))
        return sys_make(call);
    return keeps && keeps(call->arg, thread_kernel_id(id))
               ? 0
               : thread_bind_by_call(id, call, id_argument);
}

long sched_get_call(struct sys_call *call)
{
    return attribute_get(call, &call->arg[0]);
}

static bool keeps_affinity(const long *arg, int kernel_id)
{
    cpu_set_t present = {0}, wanted = {0};
    size_t size = (unsigned)arg[1];
    if (!size || size > sizeof wanted || !probe_read((void *)arg[2], size))
        return false;
    memcpy(&wanted, (void *)arg[2], size);
    return sys(sched_getaffinity, kernel_id, sizeof present, &present) > 0 &&
           CPU_EQUAL(&present, &wanted);
}

long sched_setaffinity_call(struct sys_call *call)
{
    return attribute_set(call, &call->arg[0], keeps_affinity);
}

static bool has_parameter(int kernel_id, const int *wanted)
{
    int present;
    return probe_read(wanted, sizeof *wanted) && !sys(sched_getparam, kernel_id, &present) &&
           present == *wanted;
}

static bool keeps_parameter(const long *arg, int kernel_id)
{
    return has_parameter(kernel_id, (const int *)arg[1]);
}

long sched_setparam_call(struct sys_call *call)
{
    return attribute_set(call, &call->arg[0], keeps_parameter);
}

static bool keeps_policy(const long *arg, int kernel_id)
{
    return has_parameter(kernel_id, (const int *)arg[2]) &&
           sys(sched_getscheduler, kernel_id) == (int)arg[1];
}

long sched_setscheduler_call(struct sys_call *call)
{
    return attribute_set(call, &call->arg[0], keeps_policy);
}

long sched_setattr_call(struct sys_call *call)
{
    return attribute_set(call, &call->arg[0], NULL);
}

static bool keeps_nice(const long *arg, int kernel_id)
{
    long present = sys(getpriority, PRIO_PROCESS, kernel_id);
    return present > 0 && NICE_BASE - present == (int)arg[2];
}

long setpriority_call(struct sys_call *call)
{
    return (int)call->arg[0] == PRIO_PROCESS ? attribute_set(call, &call->arg[1], keeps_nice)
                                             : sys_make(call);
}

long getpriority_call(struct sys_call *call)
{
    return (int)call->arg[0] == PRIO_PROCESS ? attribute_get(call, &call->arg[1]) : sys_make(call);
}

long ioprio_set_call(struct sys_call *call)
{
    return (int)call->arg[0] == IOPRIO_OF_THREAD ? attribute_set(call, &call->arg[1], NULL)
                                                 : sys_make(call);
}

long ioprio_get_call(struct sys_call *call)
{
    return (int)call->arg[0] == IOPRIO_OF_THREAD ? attribute_get(call, &call->arg[1])
                                                 : sys_make(call);
}
