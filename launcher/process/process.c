#include "launcher/process/process.h"

#include "base/pool.h"
#include "core/env.h"
#include "fd/fd.h"
#include "io/backlog.h"
#include "launcher/libc/patch.h"
#include "launcher/loop/drive.h"
#include "launcher/process/dissolve.h"
#include "launcher/process/lifecycle.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/probe.h"
#include "sync/address.h"

#include <linux/sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { SPAWN_STACK = 64 << 10 };

/* Any of the four calls, in the form of clone or clone3. */
struct cloning {
    struct sys_call call;
    struct clone_args args;
    struct clone_request request;
    const greg_t *registers;
    char *frames; /* the lowest of ours on the caller's stack */
};

static long cloning_read(struct cloning *cloning, const struct sys_call *call)
{
    const long *arg = call->arg;
    cloning->call = *call;
    if (call->number == SYS_fork || call->number == SYS_vfork)
        cloning->call =
            SYS_CALL(clone, SIGCHLD | (call->number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0));
    if (call->number != SYS_clone3) {
        arg = cloning->call.arg;
        cloning->request =
            (struct clone_request){(uint32_t)arg[0] & ~CSIGNAL, (char *)arg[1],     (char *)arg[4],
                                   (uint32_t *)arg[2],          (uint32_t *)arg[3], NULL};
        return 0;
    }
    if ((size_t)arg[1] < CLONE_ARGS_SIZE_VER0)
        return -EINVAL;
    if (!probe_read((const void *)arg[0], min_of((size_t)arg[1], sizeof cloning->args)))
        return -EFAULT;
    struct clone_args *args = memset(&cloning->args, 0, sizeof cloning->args);
    memcpy(args, (const void *)arg[0], min_of((size_t)arg[1], sizeof *args));
    cloning->call = SYS_CALL(clone3, args, sizeof *args);
    cloning->request = (struct clone_request){args->flags,
                                              (char *)(args->stack + args->stack_size),
                                              (char *)args->tls,
                                              (uint32_t *)args->parent_tid,
                                              (uint32_t *)args->child_tid,
                                              (char *)args->stack};
    return 0;
}

/* The child starts on a stack of ours, and moves to the program's when the kernel has its state. */
static void cloning_set_stack(struct cloning *cloning, char *low, size_t size)
{
    if (cloning->call.number == SYS_clone) {
        cloning->call.arg[1] = (long)(low + size);
    } else {
        cloning->call.arg[0] = (long)&cloning->args;
        cloning->args.stack = (uintptr_t)low;
        cloning->args.stack_size = size;
    }
}

/* In a new process, with every signal blocked. Writes no memory, which may be the parent's. */
static void state_hand_back(const struct thread *self, uint64_t flags)
{
    actions_hand_back(flags & CLONE_CLEAR_SIGHAND);
    sys(sigaltstack, &self->alternate_stack, NULL);
    sys(prctl, PR_SET_NAME, self->name);
}

static void spawn_child(void *arg)
{
    const struct cloning *cloning = arg;
    gregset_t registers;
    memcpy(registers, cloning->registers, ENTRY_NUMBER * sizeof *registers);
    registers[REG_RAX] = 0;
    if (cloning->request.stack)
        registers[REG_RSP] = (greg_t)cloning->request.stack;
    state_hand_back(thread_self, cloning->request.flags);
    mask_replace(thread_self->mask, NULL);
    frame_jump(registers);
}

/* On the spare stack. A vfork child runs on the caller's, and tramples our frames there. */
static long spawn_parent(long low, const struct cloning *original)
{
    struct cloning cloning = *original;
    gregset_t registers;
    cloning.registers = memcpy(registers, original->registers, ENTRY_NUMBER * sizeof *registers);
    size_t size = cloning.request.stack || entry_is_on_side_stack(cloning.frames)
                      ? 0
                      : (char *)registers[REG_RSP] - cloning.frames;
    char *saved = pool_alloc(size);
    if (!saved)
        return -ENOMEM;
    memcpy(saved, cloning.frames, size);
    cloning_set_stack(&cloning, (char *)low, SPAWN_STACK / 2);
    runtime_leave_for_long();
    long result = sys_gate_clone(&cloning.call, spawn_child, &cloning);
    runtime_enter();
    memcpy(cloning.frames, saved, size);
    pool_free(saved, size);
    return result;
}

/* The child shares our memory, and so sees entry_outside false: its calls go straight to the
 * kernel. */
static NOINLINE long spawn(struct cloning *cloning)
{
    unsigned size_class = stack_size_class(SPAWN_STACK);
    struct stack *stack = stack_cache_take(&env_peek()->stacks, size_class);
    if (!stack && !(stack = stack_new(size_class)))
        return -ENOMEM;
    __asm__ volatile("lea %c1(%%rsp), %0" : "=r"(cloning->frames) : "i"(-RED_ZONE));
    long result = call_on_stack((long)stack->low, cloning, NULL, spawn_parent, stack);
    stack_cache_put(&env_peek()->stacks, stack, size_class);
    return result;
}

/* The other threads are gone, and with them whatever the runtime knew. Its memory is left as it is,
 * since touching it would only copy it. */
static void fork_child(const struct cloning *cloning, greg_t *registers, void (*in_child)(void))
{
    signal_set mask = thread_self->mask;
    state_hand_back(thread_self, cloning->request.flags);
    lock_after_fork();
    fd_table_abandon();
    address_table_abandon();
    backlog_table_abandon();
    carriers_forget();
    dissolve_after_fork();
    env_host = NULL;
    for (env_t *env = env_list(); env; env = env->post.next)
        env->post.asleep = ENV_AWAKE;
    thread_self = NULL;
    env_of_thread = NULL;
    entry_attention = 0;
    mask_replace(mask, NULL);
    in_child();
    if (!cloning->request.stack)
        return;
    registers[REG_RAX] = 0;
    registers[REG_RSP] = (greg_t)cloning->request.stack;
    frame_jump(registers);
}

long process_clone(const struct sys_call *call, greg_t *registers, void (*in_child)(void))
{
    struct cloning cloning = {.registers = registers};
    long result = cloning_read(&cloning, call);
    uint64_t flags = cloning.request.flags;
    if (result || flags & CLONE_THREAD)
        return result ? result : thread_clone(&cloning.request, registers);
    /* Such a child would take itself for the calling thread, or close our descriptors. */
    if (flags & (CLONE_SIGHAND | CLONE_SETTLS) ||
        (flags & (CLONE_VM | CLONE_FILES) && !(flags & CLONE_VFORK)))
        return dissolve_begin("it starts a process that shares its memory or descriptors");

    carrier_self->has_children = true;
    signal_set mask;
    mask_replace(ALL_BUT_TRAPS, &mask);
    fd_share_all(false);
    if (flags & CLONE_VM) {
        result = spawn(&cloning);
    } else {
        cloning_set_stack(&cloning, NULL, 0);
        spin_take(&patch_lock);
        spin_take(&memory_lock);
        result = sys_make(&cloning.call);
        spin_drop(&memory_lock);
        spin_drop(&patch_lock);
        if (!result) {
            fork_child(&cloning, registers, in_child);
            return 0;
        }
    }
    mask_replace(mask, NULL);
    return result;
}

long exec_call(struct sys_call *call)
{
    struct thread *self = thread_self;
    signal_set mask;
    /* The kernel keeps the parent-death signal of the kernel thread that execs. */
    int death_signal = 0;
    if (self->id == threads.process_id && !carrier_self->bound) {
        carrier_call(carrier_first, &SYS_CALL(prctl, PR_GET_PDEATHSIG, &death_signal));
        sys(prctl, PR_SET_PDEATHSIG, death_signal);
    }
    /* No poke may be on its way to the new program. */
    spin_take(&carriers_lock);
    mask_replace(self->mask, &mask);
    signals_hand_back();
    actions_hand_back(true);
    long error = sys_make(call);
    actions_reinstall();
    mask_replace(mask, NULL);
    spin_drop(&carriers_lock);
    carrier_self->mask_stale = true;
    entry_attention = 1;
    if (death_signal)
        sys(prctl, PR_SET_PDEATHSIG, 0);
    return error;
}
