/* What happens around each call of the program's, and how its signal handlers are run. They run
 * only on the way out, on a frame that the kernel made, when the runtime holds nothing: so a
 * handler may jump, throw or never return. */
#include "launcher/entry/entry.h"

#include "base/pool.h"
#include "core/env.h"
#include "launcher/entry/calls.h"
#include "launcher/entry/native.h"
#include "launcher/entry/start.h"
#include "launcher/libc/libc.h"
#include "launcher/libc/patch.h"
#include "launcher/loop/bind.h"
#include "launcher/loop/drive.h"
#include "launcher/process/dissolve.h"
#include "launcher/process/lifecycle.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/probe.h"
#include "launcher/thread/stats.h"

#include <string.h>

enum {
    NO_CALL = -1,
    BY_DISPATCH = 2, /* SYS_USER_DISPATCH */
    XSAVE_SIZE_AT = 468,
    XSAVE_PROTECTION_KEYS = 1 << 9,
    KERNEL_CONTEXT_SIZE = offsetof(ucontext_t, uc_sigmask) + sizeof(signal_set),
};

extern INTERNAL const char entry_signal_inside[], frame_resume_outside[], frame_resume_again[],
    entry_trampoline_outside[], entry_trampoline_last[], entry_trampoline_decline[],
    entry_trampoline_finish[], entry_trampoline_finished[];

/* This carries a signal's disposition across frame_move. */
static THREAD_LOCAL struct action action_due;

/* == Frames == */

typedef void frame_fn(int number, siginfo_t *info, void *context);

static signal_set *mask_in(ucontext_t *context)
{
    return (signal_set *)&context->uc_sigmask;
}

static char *stack_pointer(const ucontext_t *context)
{
    return (char *)context->uc_mcontext.gregs[REG_RSP];
}

/* Copies a signal frame to just below `top`, and goes on there in fn(number, info, context). */
[[noreturn]] static void frame_move(int number, const siginfo_t *info, const ucontext_t *context,
                                    char *top, frame_fn *fn)
{
    const char *state = (const char *)context->uc_mcontext.fpregs;
    uint32_t state_size = *(const uint32_t *)(state + XSAVE_SIZE_AT);
    char *moved_state = (char *)((uintptr_t)(top - state_size) & -(uintptr_t)64);
    siginfo_t *moved_info = (siginfo_t *)moved_state - 1;
    ucontext_t *moved = (ucontext_t *)((char *)moved_info - round_up(KERNEL_CONTEXT_SIZE, 16));
    memcpy(moved_state, state, state_size);
    *moved_info = *info;
    memcpy(moved, context, KERNEL_CONTEXT_SIZE);
    moved->uc_mcontext.fpregs = (fpregset_t)moved_state;
    frame_enter(number, moved_info, moved, fn);
}

/* A thread may wait or change carrier, so its frame must leave the carrier's signal stack. This
 * returns where to. Only compiled C is known to keep nothing below its stack pointer. */
static char *frame_shelter(const ucontext_t *context, bool in_c)
{
    char *sp = stack_pointer(context);
    if (entry_is_on_side_stack(sp) || (in_c && sp >= entry_room.low && sp <= entry_room.high))
        return sp - RED_ZONE;
    char *side = entry_room.side_top ? NULL : pool_alloc(ENTRY_DEPTH);
    if (side)
        entry_room.side_top = side + ENTRY_DEPTH;
    return entry_room.side_top ? entry_room.side_top : sp - RED_ZONE;
}

static bool is_in_libc(const ucontext_t *context)
{
    return libc_has_code((const void *)context->uc_mcontext.gregs[REG_RIP], 1);
}

/* Returns the top of the stack on which the kernel would run this handler. */
static char *handler_stack(const struct action *action, const ucontext_t *context)
{
    const stack_t *stack = &thread_self->alternate_stack;
    bool switches = action->flags & SA_ONSTACK && stack->ss_size &&
                    !signal_is_on_alternate_stack(stack_pointer(context));
    return switches ? (char *)stack->ss_sp + stack->ss_size : stack_pointer(context) - RED_ZONE;
}

/* Returns whether a frame that has left the carrier's signal stack is on the stack whose top this
 * is. */
static bool frame_is_at(const ucontext_t *context, const char *top)
{
    const stack_t *stack = &thread_self->alternate_stack;
    bool on_alternate = (size_t)((const char *)context - (char *)stack->ss_sp) < stack->ss_size;
    bool wants_alternate = (size_t)(top - 1 - (char *)stack->ss_sp) < stack->ss_size;
    return on_alternate == wants_alternate &&
           entry_is_on_side_stack(context) == entry_is_on_side_stack(top - 1);
}

/* == Leaving == */

/* Does what this carrier's handlers and other threads have left for the caller. */
static NOINLINE void attend(void)
{
    do {
        entry_attention = 0;
        compiler_fence();
        signals_collect();
        thread_settle();
    } while (load_relaxed(&entry_attention));
}

static void mask_unsave(const struct thread *self)
{
    if (unlikely(self->mask_is_saved))
        mask_restore();
}

INLINE bool was_interrupted(long result)
{
    return result == -EINTR || result == -ERESTART || result == -ENTRY_RESTART_ALWAYS;
}

bool entry_call(greg_t *registers)
{
    if (unlikely(!thread_self)) {
        native_call(registers);
        return false;
    }
    runtime_enter();
    long result = registers[REG_RAX] = call_perform(registers[ENTRY_NUMBER], registers);
    struct thread *self = thread_self;
    if (unlikely(!self))
        return false; /* This is the child of a fork. */
    if (unlikely(load_relaxed(&entry_attention)))
        attend();
    if (unlikely(thread_has_signal(self) || was_interrupted(result))) {
        entry_attention = 1;
        return false;
    }
    mask_unsave(self);
    runtime_leave();
    return true;
}

static void deliver(struct action action, siginfo_t *info, ucontext_t *context)
{
    struct thread *self = thread_self;
    *mask_in(context) = self->mask_is_saved ? self->saved_mask : self->mask;
    self->mask_is_saved = false;
    context->uc_stack = self->alternate_stack;
    if (self->alternate_stack.ss_flags & STACK_AUTODISARM)
        self->alternate_stack = (stack_t){.ss_flags = SS_DISABLE};
    mask_set(self->mask | action.mask |
             (action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(info->si_signo)));
    thread_go_outside();
    action.handler(info->si_signo, info, context);
    entry_outside = false;
    compiler_fence();
    /* The handler may have forked, or the process been dissolved. */
    if (!thread_self) {
        mask_replace(*mask_in(context), NULL);
        return;
    }
    runtime_enter();
    if (context->uc_stack.ss_flags & STACK_AUTODISARM)
        thread_self->alternate_stack = context->uc_stack;
    mask_set(*mask_in(context));
}

/* Settles a call that was interrupted: it fails with EINTR, or will be made again. */
static void call_settle(greg_t *registers, long number, const struct action *handled_by)
{
    long result = registers[REG_RAX];
    if (number == NO_CALL || !was_interrupted(result))
        return;
    if (handled_by &&
        (result == -EINTR || (result == -ERESTART && !(handled_by->flags & SA_RESTART)))) {
        registers[REG_RAX] = -EINTR;
    } else {
        registers[REG_RAX] = number;
        registers[REG_RIP] -= SYSCALL_SIZE;
    }
}

/* Returns whether making the call again would lose the time or the bytes that it has got through.
 */
static bool call_has_rest(const struct sys_call *call, long result)
{
    return was_interrupted(result)
               ? resume_has_deadline(call)
               : thread_has_signal(thread_self) && resume_has_bytes(call, result);
}

/* No call that is resumed looks at the program's registers. */
static long rest_make(const struct sys_call *call)
{
    return call_dispatch(&(struct program_call){*call, NULL});
}

/* This is the syscall instruction at which a dissolved thread's call began. */
static THREAD_LOCAL const uint8_t *native_site;

/* From glibc 2.41, the handler of a cancel acts only if it finds the thread in the one function
 * that makes libc's cancellable calls. No other place returns right after a wait, so it can be
 * borrowed. */
static long rest_make_natively(const struct sys_call *call)
{
    enum { RETURN = 0xc3 };
    if (!libc_has_code(native_site, SYSCALL_SIZE + 1) || native_site[SYSCALL_SIZE] != RETURN)
        return sys_make(call);
    pthread_testcancel();
    return call_at_site(call, native_site);
}

/* Takes part in dissolving, and goes back to the program. The kernel restores the mask and the
 * registers in one step, so that a cancel finds the thread at libc's own system call. */
[[noreturn]] static void dissolve_and_leave(const struct sys_call *call, bool has_rest,
                                            ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    *mask_in(context) = thread_self->mask;
    context->uc_stack = thread_self->alternate_stack;
    dissolve_join(start_after_dissolving);
    /* A signal that has come meanwhile interrupts the call. */
    struct action action;
    bool signalled = signals_claim_native(~*mask_in(context), &action);
    if (signalled || !has_rest)
        call_settle(registers, call->number, signalled ? &action : NULL);
    native_site = (const uint8_t *)registers[REG_RIP] - SYSCALL_SIZE;
    registers[REG_RIP] = patch_kept_address(registers[REG_RIP]);
    dissolve_leave();
    if (signalled || !has_rest)
        frame_return(context);
    mask_replace(*mask_in(context), NULL);
    registers[REG_RAX] = resume(call, registers[REG_RAX], rest_make_natively);
    frame_resume(context, false);
}

[[noreturn]] static frame_fn deliver_and_leave;

/* Goes back to the program, by way of its handlers. `number` is the call that has just been made.
 */
[[noreturn]] static void leave(int number, siginfo_t *unused, void *frame)
{
    (void)unused;
    ucontext_t *context = frame;
    greg_t *registers = context->uc_mcontext.gregs;
    struct sys_call call = call_in(number, registers);
    bool has_rest = false;
    while (thread_self) {
        has_rest = has_rest || (number != NO_CALL && call_has_rest(&call, registers[REG_RAX]));
        signals_answer_summons();
        attend();
        siginfo_t info;
        struct action action;
        bool signalled = thread_has_signal(thread_self) && signal_next(&info, &action);
        if (signalled && !action_has_handler(&action)) {
            action_take_default(info.si_signo, &info);
            continue;
        }
        if (signalled) {
            call_settle(registers, number, &action);
            call.number = number = NO_CALL;
            has_rest = false;
            char *top = handler_stack(&action, context);
            action_due = action;
            if (!frame_is_at(context, top))
                frame_move(0, &info, context, top, deliver_and_leave);
            deliver(action, &info, context);
            continue;
        }
        mask_unsave(thread_self);
        if (thread_has_signal(thread_self))
            continue;
        if (unlikely(dissolve_is_due()) && carrier_self->bound)
            dissolve_and_leave(&call, has_rest, context);
        if (likely(!has_rest)) {
            runtime_leave();
            break;
        }
        registers[REG_RAX] = resume(&call, registers[REG_RAX], rest_make);
        has_rest = false;
    }
    call_settle(registers, number, NULL);
    if (unlikely(!thread_self))
        registers[REG_RIP] = patch_kept_address(registers[REG_RIP]);
    frame_resume(context, thread_self != NULL);
}

static void deliver_and_leave(int unused, siginfo_t *info, void *context)
{
    (void)unused;
    deliver(action_due, info, context);
    leave(NO_CALL, NULL, context);
}

void entry_leave(ucontext_t *context)
{
    runtime_enter();
    leave(NO_CALL, NULL, context);
}

/* == Entering == */

/* The kernel resets these for a handler. The call must see the thread's, and a new thread inherit
 * them. */
static void controls_restore(const ucontext_t *context)
{
    const struct _libc_fpstate *state = context->uc_mcontext.fpregs;
    __asm__ volatile("ldmxcsr %0; fldcw %1; xrstor64 %2"
                     :
                     : "m"(state->mxcsr), "m"(state->cwd), "m"(*state), "a"(XSAVE_PROTECTION_KEYS),
                       "d"(0));
}

[[noreturn]] static void perform_and_leave(int number, siginfo_t *info, void *frame)
{
    ucontext_t *context = frame;
    greg_t *registers = context->uc_mcontext.gregs;
    stats_count_trap(number);
    patch_after_trap((uint8_t *)registers[REG_RIP] - SYSCALL_SIZE);
    registers[REG_RAX] = call_perform(number, registers);
    leave(number, info, context);
}

[[noreturn]] static void bind_and_leave(int unused, siginfo_t *info, void *context)
{
    (void)unused;
    thread_bind(thread_self->id, BIND_OBJECT);
    leave(NO_CALL, info, context);
}

[[noreturn]] static void on_trap(const siginfo_t *info, ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    int number = (int)registers[REG_RAX];
    if (number == ENTRY_FINISH) {
        const greg_t *finished = (const greg_t *)registers[REG_RSP];
        memcpy(registers, finished, (REG_RIP + 1) * sizeof *registers);
        frame_move((int)finished[ENTRY_NUMBER], info, context, frame_shelter(context, true), leave);
    }
    if (number == ENTRY_ATTEND || number == ENTRY_BIND)
        frame_move(NO_CALL, info, context, frame_shelter(context, true),
                   number == ENTRY_BIND ? bind_and_leave : leave);
    if (number == SYS_rt_sigreturn) {
        /* The kernel had started this handler before the first thread was made. */
        context = (ucontext_t *)registers[REG_RSP];
        mask_set(*mask_in(context));
        frame_move(NO_CALL, info, context, frame_shelter(context, false), leave);
    }
    controls_restore(context);
    frame_move(number, info, context, frame_shelter(context, is_in_libc(context)),
               perform_and_leave);
}

static void on_fault(int number, siginfo_t *info, ucontext_t *context, bool outside)
{
    greg_t *at = &context->uc_mcontext.gregs[REG_RIP];
    if (*at >= (greg_t)probe_read && *at < (greg_t)probe_failed) {
        *at = (greg_t)probe_failed;
        return;
    }
    struct action action = action_peek(number);
    struct thread *self = thread_self;
    bool handled = self && action_has_handler(&action) && !(self->mask & SIGNAL_BIT(number));
    /* A sandbox's trap on a call that we make for the program is the program's to handle. */
    if (handled && !outside && number == SIGSYS) {
        action.handler(number, info, context);
        return;
    }
    if (handled && outside) {
        spin_take(&threads.lock);
        action_due = action_use(number);
        spin_drop(&threads.lock);
        if (action_has_handler(&action_due))
            frame_move(0, info, context, handler_stack(&action_due, context), deliver_and_leave);
    }
    action_die(number, info);
}

/* This only takes note, so that it is safe wherever the runtime was interrupted. */
static void on_async(int number, siginfo_t *info, ucontext_t *context, bool outside)
{
    struct carrier *self = carrier_self;
    if (number != SIGNAL_POKE) {
        signal_set bit = SIGNAL_BIT(number);
        if (number >= __SIGRTMIN) {
            self->ring[self->ring_in % count_of(self->ring)] = *info;
            store_release(&self->ring_in, self->ring_in + 1);
        } else if (!(load_relaxed(&self->caught) & bit)) {
            self->infos[number - 1] = *info;
            fetch_or(&self->caught, bit);
        }
        self->has_caught = 1;
        self->mask_stale = true;
        *mask_in(context) |= signals_kernel_mask() | (bit & ~FAULT_SIGNALS);
        if (!outside)
            env_request(self->env, REQUEST_LOOK);
    } else if (info->si_code != SI_TIMER) {
        carrier_serve();
    } else if (self == load_relaxed(&carrier_monitor)) {
        /* The monitor may be about to begin its sleep. */
        store_ordered(&monitor_alarm, 1);
    }
    if (load_relaxed(&self->ring_in) - load_relaxed(&self->ring_out) > count_of(self->ring) / 2) {
        *mask_in(context) |= -SIGNAL_BIT(__SIGRTMIN) & ~SIGNAL_BIT(SIGNAL_POKE);
        self->mask_stale = true;
    }
    sys_interrupt(context);
    entry_attention = 1;
}

static bool is_between(greg_t address, const void *first, const void *end)
{
    return address >= (greg_t)first && address < (greg_t)end;
}

/* entry_outside is set a few instructions before the program runs, and cleared a few after our
 * handler has begun. A thread that is found there is made to come back in, and counts as inside. */
static bool is_really_outside(greg_t *registers)
{
    greg_t at = registers[REG_RIP];
    if (is_between(at, entry_signal, entry_signal_inside)) {
        registers[REG_RIP] = (greg_t)entry_signal_inside;
        registers[REG_RCX] = true;
    } else if (is_between(at, frame_resume_outside, frame_resume_again)) {
        registers[REG_RIP] = (greg_t)frame_resume_again;
    } else if (is_between(at, entry_trampoline_outside, entry_trampoline_last) ||
               is_between(at, entry_trampoline_finish, entry_trampoline_finished)) {
        registers[REG_RIP] = (greg_t)entry_trampoline_finish;
    } else {
        if (at == (greg_t)entry_trampoline_last || at == (greg_t)entry_trampoline_decline)
            at = registers[REG_RCX];
        registers[REG_RIP] = patch_original_address(at);
        return true;
    }
    return false;
}

void entry_on_signal(int number, siginfo_t *info, void *argument, bool outside)
{
    ucontext_t *context = argument;
    greg_t *registers = context->uc_mcontext.gregs;
    bool is_trap = number == SIGSYS && info->si_code == BY_DISPATCH;
    if (is_trap && registers[REG_RAX] == ENTRY_FINISH)
        outside = true;
    else if (outside)
        outside = is_really_outside(registers);
    if (outside)
        runtime_enter();
    if (is_trap && outside)
        on_trap(info, context);
    if (is_trap) {
        /* The runtime has called libc, and libc the kernel. */
        struct sys_call call = call_in(registers[REG_RAX], registers);
        registers[REG_RAX] = sys_make(&call);
    } else if (SIGNAL_BIT(number) & FAULT_SIGNALS && info->si_code > 0) {
        on_fault(number, info, context, outside);
    } else {
        on_async(number, info, context, outside);
        if (outside)
            frame_move(NO_CALL, info, context, frame_shelter(context, is_in_libc(context)), leave);
    }
}
