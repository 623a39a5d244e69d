#include "launcher/process/rights.h"

#include "base/linux.h"
#include "io/io.h"
#include "launcher/libc/patch.h"
#include "launcher/loop/bind.h"
#include "launcher/process/dissolve.h"
#include "launcher/signal/calls.h"
#include "launcher/thread/probe.h"

#include <asm/prctl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>

long rights_call(struct sys_call *call)
{
    long error = thread_require_own(BIND_RIGHTS);
    return error ? error : io_call(call);
}

/* A call that only asks, probes, or sets what is already so costs no kernel thread. */
static long rights_call_if(bool changes, struct sys_call *call)
{
    return changes ? rights_call(call) : io_call(call);
}

/* libc changes ids by having every thread make the same call, the one who asked last. The first to
 * get here makes it on every carrier that is not bound, and the others get that result. */
long ids_call(struct sys_call *call)
{
    static spin_t lock;
    static long result;
    if (!patch_is_wrapper(call_registers(call)[REG_RIP]))
        return rights_call(call);
    spin_take(&lock);
    if (ids_broadcast_step())
        result = carriers_call(call);
    long shared = result;
    spin_drop(&lock);
    return carrier_self->bound ? sys_make(call) : shared;
}

long setfsid_call(struct sys_call *call)
{
    int id = (int)call->arg[0];
    return rights_call_if(id != -1 && id != (int)sys_gate(-1, 0, 0, 0, 0, 0, call->number), call);
}

long capset_call(struct sys_call *call)
{
    const struct __user_cap_header_struct *header = (const void *)call->arg[0];
    const void *wanted = (const void *)call->arg[1];
    struct __user_cap_data_struct present[_LINUX_CAPABILITY_U32S_3] = {0};
    if (!probe_read(header, sizeof *header) || !probe_read(wanted, sizeof *present))
        return sys_make(call);
    /* The call may name only the caller, whom the kernel knows by another id. */
    struct __user_cap_header_struct own = {header->version, 0};
    if (sys(capget, &own, present))
        return sys_make(call);
    if (header->pid == thread_self->id)
        call->arg[0] = (long)&own;
    size_t size = own.version == _LINUX_CAPABILITY_VERSION_1 ? sizeof *present : sizeof present;
    return rights_call_if(!probe_read(wanted, size) || memcmp(present, wanted, size) != 0, call);
}

/* Threads wake each other's loops through descriptors, so they must share the table. */
static long table_unshare(void)
{
    return dissolve_begin(load_relaxed(&threads.count) > 1 ? "a thread wants its own descriptors"
                                                           : NULL);
}

long unshare_call(struct sys_call *call)
{
    return call->arg[0] & CLONE_FILES ? table_unshare() : rights_call_if(call->arg[0], call);
}

long close_range_call(struct sys_call *call)
{
    return call->arg[2] & CLOSE_RANGE_UNSHARE ? table_unshare() : io_call(call);
}

/* The kernel makes either of these keyrings on first use, and gives it to the calling thread. */
static bool is_made_on_use(long keyring)
{
    return (int)keyring == KEY_SPEC_THREAD_KEYRING || (int)keyring == KEY_SPEC_PROCESS_KEYRING;
}

long keyctl_call(struct sys_call *call)
{
    const long *arg = call->arg;
    return rights_call_if((int)arg[0] == KEYCTL_JOIN_SESSION_KEYRING ||
                              (int)arg[0] == KEYCTL_ASSUME_AUTHORITY ||
                              ((int)arg[0] == KEYCTL_SET_REQKEY_KEYRING &&
                               (int)arg[1] != KEY_REQKEY_DEFL_NO_CHANGE) ||
                              is_made_on_use(arg[1]) || is_made_on_use(arg[2]),
                          call);
}

long add_key_call(struct sys_call *call)
{
    return rights_call_if(is_made_on_use(call->arg[4]), call);
}

long request_key_call(struct sys_call *call)
{
    return rights_call_if(is_made_on_use(call->arg[3]), call);
}

long personality_call(struct sys_call *call)
{
    int wanted = (int)call->arg[0];
    return rights_call_if(wanted != -1 && wanted != sys(personality, 0xffffffff), call);
}

const char *rights_obstacle(const struct sys_call *call)
{
    const long *arg = call->arg;
    const char *filter = "it installs a seccomp filter";
    if (call->number == SYS_seccomp)
        return ((unsigned)arg[0] == SECCOMP_SET_MODE_FILTER && arg[2]) ||
                       ((unsigned)arg[0] == SECCOMP_SET_MODE_STRICT && !arg[1])
                   ? filter
                   : NULL;
    if (call->number != SYS_prctl)
        return NULL;
    switch ((int)arg[0]) {
    case PR_SET_SECCOMP:
        return arg[1] != SECCOMP_MODE_FILTER || arg[2] ? filter : NULL;
    case PR_SET_MDWE:
        return arg[1] ? "it forbids itself to write code" : NULL;
    case PR_SET_SYSCALL_USER_DISPATCH:
        /* A probe with a bad address changes nothing. */
        return arg[1] == PR_SYS_DISPATCH_OFF || arg[4] >= 0 ? "it catches its own system calls"
                                                            : NULL;
    case PR_SET_TSC:
        return arg[1] == PR_TSC_SIGSEGV ? "it forbids reading the clock" : NULL;
    default:
        return NULL;
    }
}

long seccomp_call(struct sys_call *call)
{
    const char *obstacle = rights_obstacle(call);
    return obstacle ? dissolve_begin(obstacle) : sys_make(call);
}

static bool prctl_changes_thread(const long *arg)
{
    switch ((int)arg[0]) {
    case PR_SET_NO_NEW_PRIVS:
        return !sys(prctl, PR_GET_NO_NEW_PRIVS);
    case PR_CAPBSET_DROP:
        return sys(prctl, PR_CAPBSET_READ, arg[1]) > 0;
    case PR_SET_SECUREBITS:
        return sys(prctl, PR_GET_SECUREBITS) != arg[1];
    case PR_SET_KEEPCAPS:
        return sys(prctl, PR_GET_KEEPCAPS) != arg[1];
    case PR_SET_TIMERSLACK:
        return sys(prctl, PR_GET_TIMERSLACK) != arg[1];
    case PR_CAP_AMBIENT:
        return arg[1] != PR_CAP_AMBIENT_IS_SET;
    case PR_SCHED_CORE:
        return arg[1] != PR_SCHED_CORE_GET && arg[3] == PR_SCHED_CORE_SCOPE_THREAD;
    case PR_SET_SPECULATION_CTRL:
    case PR_SET_IO_FLUSHER:
    case PR_MCE_KILL:
        return true;
    default:
        return false;
    }
}

long rights_prctl_call(struct sys_call *call)
{
    const char *obstacle = rights_obstacle(call);
    return obstacle ? dissolve_begin(obstacle)
                    : rights_call_if(prctl_changes_thread(call->arg), call);
}

long arch_prctl_call(struct sys_call *call)
{
    int request = (int)call->arg[0];
    if (request == ARCH_SET_FS)
        return dissolve_begin("a thread replaces its thread pointer");
    return rights_call_if(request == ARCH_SET_GS || request == ARCH_SET_CPUID, call);
}
