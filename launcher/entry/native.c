#include "launcher/entry/native.h"

#include "base/linux.h"
#include "launcher/process/dissolve.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/futex.h"
#include "launcher/thread/handler.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From glibc 2.38 on this has a name that musl lacks, and the library must load there. */
#pragma weak strtol

enum { AS_IT_IS = -4096 };

/* Returns whether it was the id of one of our threads. */
static bool id_translate(int *id)
{
    struct thread *thread = *id > THREAD_ID_FIRST ? thread_lock(*id) : NULL;
    if (thread) {
        *id = thread->own->id;
        spin_drop(&threads.lock);
    }
    return thread;
}

static long with_id_at(struct sys_call *call, int index)
{
    return id_translate((int *)&call->arg[index]) ? sys_make(call) : AS_IT_IS;
}

static long id_first(struct sys_call *call)
{
    return with_id_at(call, 0);
}

static long id_second(struct sys_call *call)
{
    return with_id_at(call, 1);
}

static bool clock_translate(long *clock)
{
    int id = cpu_clock_thread((clockid_t)*clock);
    bool ours = id_translate(&id);
    *clock = ours ? thread_cpu_clock(id) : *clock;
    return ours;
}

static long clock_first(struct sys_call *call)
{
    return clock_translate(call->arg) ? sys_make(call) : AS_IT_IS;
}

static long timer_create_native(struct sys_call *call)
{
    clock_translate(call->arg);
    struct sigevent event;
    if (call->arg[1]) {
        event = *(const struct sigevent *)call->arg[1];
        call->arg[1] = (long)&event;
        if (event.sigev_notify == SIGEV_THREAD_ID)
            id_translate(&event._sigev_un._tid);
    }
    return sys_make(call);
}

static long openat_native(struct sys_call *call)
{
    const char *path = (const char *)call->arg[1], *prefix = "/proc/self/task/";
    if (!path || strncmp(path, prefix, strlen(prefix)) != 0)
        return AS_IT_IS;
    char *rest, real[128];
    int id = (int)strtol(path + strlen(prefix), &rest, 10);
    if (!id_translate(&id) ||
        snprintf(real, sizeof real, "%s%d%s", prefix, id, rest) >= (int)sizeof real)
        return AS_IT_IS;
    return sys(openat, call->arg[0], real, call->arg[2], call->arg[3]);
}

static long gettid_native(struct sys_call *call)
{
    /* A child that shares the thread's memory also sees its TLS. */
    const struct thread *self = dissolved_thread();
    long real = sys_make(call);
    return self && real == self->own->id ? self->id : real;
}

/* The kernel would not know the owner of a private lock that inherits priority. */
static long futex_native(struct sys_call *call)
{
    int operation = (int)call->arg[1];
    if (!(operation & FUTEX_PRIVATE_FLAG) || !futex_command_names_owner(operation & FUTEX_CMD_MASK))
        return AS_IT_IS;
    const struct thread *self = dissolved_thread();
    long result;
    do
        result = futex_inherit(call, self ? self->id : (int)sys(gettid, 0));
    while (result == -ENTRY_RESTART_ALWAYS);
    return result;
}

static void before_exit(const greg_t *registers)
{
    struct thread *self = dissolved_thread();
    /* A child that shares the thread's memory sees its TLS, but ends on a stack of its own. */
    char *sp = (char *)registers[REG_RSP];
    if (self && sp >= entry_room.low - entry_margin() && sp <= entry_room.high) {
        dissolved_thread_end();
        robust_list_release(self);
        spin_take(&threads.lock);
        thread_forget(self);
        spin_drop(&threads.lock);
    }
}

static call_handler *const handlers[] = {
    [SYS_gettid] = gettid_native,
    [SYS_futex] = futex_native,
    [SYS_openat] = openat_native,
    [SYS_timer_create] = timer_create_native,
    [SYS_clock_gettime] = clock_first,
    [SYS_clock_getres] = clock_first,
    [SYS_tkill] = id_first,
    [SYS_sched_setaffinity] = id_first,
    [SYS_sched_getaffinity] = id_first,
    [SYS_sched_setparam] = id_first,
    [SYS_sched_getparam] = id_first,
    [SYS_sched_setscheduler] = id_first,
    [SYS_sched_getscheduler] = id_first,
    [SYS_sched_setattr] = id_first,
    [SYS_sched_getattr] = id_first,
    [SYS_get_robust_list] = id_first,
    [SYS_tgkill] = id_second,
    [SYS_rt_tgsigqueueinfo] = id_second,
    [SYS_setpriority] = id_second,
    [SYS_getpriority] = id_second,
    [SYS_ioprio_set] = id_second,
    [SYS_ioprio_get] = id_second,
    [SYS_perf_event_open] = id_second,
};

bool native_call_is_wanted(long number)
{
    return number == SYS_exit || ((unsigned long)number < count_of(handlers) && handlers[number]);
}

void native_call(greg_t *registers)
{
    struct sys_call call = call_in(registers[ENTRY_NUMBER], registers);
    long result = AS_IT_IS;
    if (call.number == SYS_exit)
        before_exit(registers);
    else if (native_call_is_wanted(call.number))
        result = handlers[call.number](&call);
    registers[REG_RAX] = result == AS_IT_IS ? registers[ENTRY_NUMBER] : result;
    registers[REG_RIP] -= result == AS_IT_IS ? SYSCALL_SIZE : 0;
}
