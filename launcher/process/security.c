#include "launcher/process/security.h"

#include "base/linux.h"
#include "base/log.h"
#include "core/wait.h"
#include "io/io.h"
#include "launcher/entry/call_names.h"
#include "launcher/entry/calls.h"
#include "launcher/entry/patch.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/probe.h"
#include "launcher/thread/thread.h"

#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>

/* Time for threads that have been joined or detached to finish ending. */
#define ENDING_TIME (50 * MILLISECOND)

/* libc changes ids by having every thread make the same call, the one who asked last. The first to
 * get here makes it on every kernel thread, and the others get its result. */
static struct {
    spin_t lock;
    const struct thread *asker;
    bool made;
    long result;
} broadcast;

void security_note_broadcast(void)
{
    spin_take(&broadcast.lock);
    if (broadcast.asker != thread_self)
        broadcast.made = false;
    broadcast.asker = thread_self;
    spin_drop(&broadcast.lock);
}

static long ids_change(const struct sys_call *call)
{
    spin_take(&broadcast.lock);
    if (!broadcast.asker || !broadcast.made)
        broadcast.result = carriers_call(call);
    broadcast.made = true;
    if (broadcast.asker == thread_self)
        broadcast.asker = NULL;
    long result = broadcast.result;
    spin_drop(&broadcast.lock);
    return result;
}

void security_apply_own(void)
{
    if (thread_self->no_new_privileges)
        sys(prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

void security_require_alone(const char *what)
{
    bool shielded = co_shield(true);
    for (int64_t until = deadline_after(ENDING_TIME);
         load_relaxed(&threads.count) > 1 && !deadline_passed(until);)
        co_sleep(MILLISECOND);
    co_shield(shielded);
    if (load_relaxed(&threads.count) > 1)
        log_fatal("stopping: one thread alone called %s, and on coroutines that would hold for "
                  "every thread",
                  what);
    carriers_stop();
    security_apply_own();
}

static bool capabilities_stay(const struct __user_cap_header_struct *header, const void *wanted)
{
    struct __user_cap_data_struct present[_LINUX_CAPABILITY_U32S_3] = {0};
    if (!probe_read(header, sizeof *header) || !probe_read(wanted, sizeof *present) ||
        sys(capget, &((struct __user_cap_header_struct){header->version, 0}), present))
        return true;
    return !memcmp(present, wanted,
                   header->version == _LINUX_CAPABILITY_VERSION_1 ? sizeof *present
                                                                  : sizeof present);
}

/* The name of a prctl that changes the caller's rights, or NULL. */
static const char *prctl_change(const long *arg)
{
    switch ((int)arg[0]) {
    case PR_SET_SECCOMP:
        return arg[1] == SECCOMP_MODE_FILTER && !arg[2] ? NULL : "prctl(PR_SET_SECCOMP)";
    case PR_CAPBSET_DROP:
        return sys(prctl, PR_CAPBSET_READ, arg[1]) > 0 ? "prctl(PR_CAPBSET_DROP)" : NULL;
    case PR_SET_SECUREBITS:
        return sys(prctl, PR_GET_SECUREBITS) != arg[1] ? "prctl(PR_SET_SECUREBITS)" : NULL;
    case PR_SET_KEEPCAPS:
        return sys(prctl, PR_GET_KEEPCAPS) != arg[1] ? "prctl(PR_SET_KEEPCAPS)" : NULL;
    case PR_CAP_AMBIENT:
        return arg[1] != PR_CAP_AMBIENT_IS_SET ? "prctl(PR_CAP_AMBIENT)" : NULL;
    case PR_SET_SPECULATION_CTRL:
        return "prctl(PR_SET_SPECULATION_CTRL)";
    case PR_SET_TSC:
        return arg[1] == PR_TSC_SIGSEGV ? "prctl(PR_SET_TSC)" : NULL;
    case PR_SCHED_CORE:
        return arg[1] != PR_SCHED_CORE_GET && arg[3] == PR_SCHED_CORE_SCOPE_THREAD
                   ? "prctl(PR_SCHED_CORE)"
                   : NULL;
    default:
        return NULL;
    }
}

/* Whether the call only asks, probes, or sets what is already so. */
static bool changes_nothing(const struct sys_call *call)
{
    const long *arg = call->arg;
    switch (call->number) {
    case SYS_setfsuid:
    case SYS_setfsgid:
        return (int)arg[0] == -1 || (int)arg[0] == (int)sys_gate(-1, 0, 0, 0, 0, 0, call->number);
    case SYS_capset:
        return capabilities_stay((void *)arg[0], (void *)arg[1]);
    case SYS_unshare:
        return !arg[0];
    case SYS_seccomp:
        return (unsigned)arg[0] == SECCOMP_SET_MODE_FILTER
                   ? !arg[2]
                   : (unsigned)arg[0] != SECCOMP_SET_MODE_STRICT || arg[1];
    case SYS_keyctl:
        return (int)arg[0] != KEYCTL_JOIN_SESSION_KEYRING &&
               (int)arg[0] != KEYCTL_ASSUME_AUTHORITY &&
               ((int)arg[0] != KEYCTL_SET_REQKEY_KEYRING ||
                (int)arg[1] == KEY_REQKEY_DEFL_NO_CHANGE) &&
               (int)arg[1] != KEY_SPEC_THREAD_KEYRING && (int)arg[2] != KEY_SPEC_THREAD_KEYRING;
    case SYS_add_key:
    case SYS_request_key:
        return (int)arg[call->number == SYS_add_key ? 4 : 3] != KEY_SPEC_THREAD_KEYRING;
    case SYS_personality:
        return (int)arg[0] == -1 || arg[0] == sys(personality, 0xffffffff);
    case SYS_close_range:
        return !(arg[2] & CLOSE_RANGE_UNSHARE);
    case SYS_prctl:
        return !prctl_change(arg);
    default:
        return false;
    }
}

static bool sets_ids(long number)
{
    return number == SYS_setuid || number == SYS_setgid || number == SYS_setreuid ||
           number == SYS_setregid || number == SYS_setresuid || number == SYS_setresgid ||
           number == SYS_setgroups;
}

/* capset must name the caller, whom the kernel knows by another id. */
static long call_as_carrier(const struct sys_call *call)
{
    const struct __user_cap_header_struct *header = (const void *)call->arg[0];
    if (call->number != SYS_capset || !probe_read(header, sizeof *header) ||
        header->pid != thread_self->id)
        return io_call(call);
    return sys(capset, &((struct __user_cap_header_struct){header->version, 0}), call->arg[1]);
}

long security_call(const struct sys_call *call, const greg_t *registers)
{
    const long *arg = call->arg;
    struct thread *self = thread_self;
    bool is_prctl = call->number == SYS_prctl;
    /* It matters only to exec and to a sandbox, so it can wait for those. */
    if (is_prctl && (int)arg[0] == PR_SET_NO_NEW_PRIVS && arg[1] == 1 &&
        !(arg[2] | arg[3] | arg[4])) {
        self->no_new_privileges = true;
        if (load_relaxed(&threads.count) == 1)
            security_require_alone("prctl(PR_SET_NO_NEW_PRIVS)");
        return 0;
    }
    if (is_prctl && (int)arg[0] == PR_GET_NO_NEW_PRIVS && self->no_new_privileges)
        return 1;
    if (changes_nothing(call))
        return call_as_carrier(call);
    if (sets_ids(call->number) && patch_is_wrapper(registers[REG_RIP]))
        return ids_change(call);

    bool sandbox = call->number == SYS_seccomp || (is_prctl && (int)arg[0] == PR_SET_SECCOMP);
    if (sandbox)
        patch_stop();
    if (call->number == SYS_seccomp && arg[1] & SECCOMP_FILTER_FLAG_TSYNC)
        security_apply_own(); /* the kernel spreads both to every thread */
    else
        security_require_alone(is_prctl ? prctl_change(arg) : call_name(call->number));
    return call_as_carrier(call);
}
