/* What happens around each call of the program's, and how its signal handlers are run. They run
 * only on the way out, on a frame that the kernel made, when the runtime holds nothing: so a
 * handler may jump, throw or never return. */
#include "launcher/entry/entry.h"

#include "core/env.h"
#include "core/queue.h"
#include "launcher/entry/calls.h"
#include "launcher/entry/patch.h"
#include "launcher/entry/stats.h"
#include "launcher/signal/signal.h"
#include "launcher/signal/timer.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/probe.h"

#include <string.h>

enum {
    NO_CALL = -1,
    BY_DISPATCH = 2, /* SYS_USER_DISPATCH */
    XSAVE_SIZE_AT = 468,
    XSAVE_PROTECTION_KEYS = 1 << 9,
    KERNEL_CONTEXT_SIZE = offsetof(ucontext_t, uc_sigmask) + sizeof(signal_set),
};

extern INTERNAL const char entry_signal_inside[], frame_resume_outside[], frame_resume_again[];

THREAD_LOCAL bool entry_outside;
THREAD_LOCAL int entry_attention;

static signal_set *mask_in(ucontext_t *context)
{
    return (signal_set *)&context->uc_sigmask;
}

static bool has_signal(const struct thread *self)
{
    return load_ordered(&self->co->alerts) & ALERT_SIGNAL;
}

/* Does what this carrier's handlers have left for it. */
static NOINLINE void attend(void)
{
    do {
        entry_attention = 0;
        compiler_fence();
        signals_collect();
        if (carrier_self->slice_over) {
            carrier_self->slice_over = false;
            carrier_charge(false);
            round_end(carrier_self->env);
            co_sched_yield();
        }
    } while (load_relaxed(&entry_attention));
}

void entry_go_outside(void)
{
    compiler_fence();
    entry_outside = true;
    compiler_fence();
    if (load_relaxed(&entry_attention) || has_signal(thread_self))
        trap_to_attend();
}

static void mask_unsave(struct thread *self)
{
    if (self->mask_is_saved) {
        self->mask_is_saved = false;
        mask_set(self->saved_mask);
    }
}

INLINE bool was_interrupted(long result)
{
    return result == -EINTR || result == -ERESTART || result == -ENTRY_RESTART_ALWAYS;
}

bool entry_call(greg_t *registers)
{
    for (;;) {
        long result = registers[REG_RAX] = call_perform(registers[ENTRY_NUMBER], registers);
        struct thread *self = thread_self;
        if (unlikely(!self))
            return false; /* the child of a fork */
        if (unlikely(load_relaxed(&entry_attention)))
            attend();
        if (unlikely(has_signal(self))) {
            entry_attention = 1;
            return false;
        }
        mask_unsave(self);
        if (likely(!was_interrupted(result)))
            return true;
    }
}

bool entry_on_alternate_stack(const struct thread *self, const char *sp)
{
    const stack_t *stack = &self->alternate_stack;
    return (size_t)(sp - 1 - (char *)stack->ss_sp) < stack->ss_size &&
           !(stack->ss_flags & STACK_AUTODISARM);
}

/* Where a handler's frames go, or NULL for below the thread's own. */
static char *handler_stack(const struct thread *self, const struct action *action,
                           const ucontext_t *context)
{
    const stack_t *stack = &self->alternate_stack;
    bool switches = action->flags & SA_ONSTACK && stack->ss_size &&
                    !entry_on_alternate_stack(self, (char *)context->uc_mcontext.gregs[REG_RSP]);
    return switches ? (char *)stack->ss_sp + stack->ss_size : NULL;
}

struct delivery {
    struct action action;
    siginfo_t *info;
    ucontext_t *context;
};

static void handler_call(long number, struct delivery *delivery)
{
    entry_go_outside();
    delivery->action.handler((int)number, delivery->info, delivery->context);
    entry_outside = false;
    compiler_fence();
}

/* `stack` is handler_stack's answer. */
static void deliver(struct delivery *delivery, char *stack)
{
    struct thread *self = thread_self;
    ucontext_t *context = delivery->context;
    int number = delivery->info->si_signo;
    *mask_in(context) = self->mask_is_saved ? self->saved_mask : self->mask;
    self->mask_is_saved = false;
    context->uc_stack = self->alternate_stack;
    if (self->alternate_stack.ss_flags & STACK_AUTODISARM)
        self->alternate_stack = (stack_t){.ss_flags = SS_DISABLE};
    mask_set(self->mask | delivery->action.mask |
             (delivery->action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(number)));
    if (stack)
        call_on_stack(number, delivery, NULL, handler_call, stack);
    else
        handler_call(number, delivery);
    /* The handler may have forked, and this be the child. */
    if (!thread_self) {
        mask_replace(*mask_in(context), NULL);
        return;
    }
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

/* Goes back to the program, by way of its handlers. `number` is the call that has just been made.
 */
__attribute__((noreturn)) static void leave(ucontext_t *context, long number)
{
    greg_t *registers = context->uc_mcontext.gregs;
    while (thread_self) {
        attend();
        siginfo_t info;
        struct delivery delivery = {.info = &info, .context = context};
        bool signalled = has_signal(thread_self) && signal_next(&info, &delivery.action);
        if (signalled && !action_has_handler(&delivery.action)) {
            action_take_default(info.si_signo, &info);
            continue;
        }
        call_settle(registers, number, signalled ? &delivery.action : NULL);
        number = NO_CALL;
        if (signalled) {
            deliver(&delivery, handler_stack(thread_self, &delivery.action, context));
            continue;
        }
        mask_unsave(thread_self);
        if (!has_signal(thread_self))
            break;
    }
    frame_resume(context, thread_self != NULL);
}

void entry_leave(ucontext_t *context)
{
    leave(context, NO_CALL);
}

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

__attribute__((noreturn)) static void on_trap(ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    long number = (int)registers[REG_RAX];
    if (number == ENTRY_FINISH) {
        const greg_t *finished = (const greg_t *)registers[REG_RSP];
        number = finished[ENTRY_NUMBER];
        memcpy(registers, finished, (REG_RIP + 1) * sizeof *registers);
    } else if (number == ENTRY_ATTEND) {
        number = NO_CALL;
    } else if (number == SYS_rt_sigreturn) {
        /* Of a handler that the kernel had started before the first thread was made. */
        context = (ucontext_t *)registers[REG_RSP];
        mask_set(*mask_in(context));
        number = NO_CALL;
    } else {
        controls_restore(context);
        stats_count_trap(number);
        patch_site((uint8_t *)registers[REG_RIP] - SYSCALL_SIZE);
        registers[REG_RAX] = call_perform(number, registers);
    }
    leave(context, number);
}

/* With `number` 0 there is no fault, only a frame to leave by. */
__attribute__((noreturn)) static void fault_deliver(int number, siginfo_t *info, void *context)
{
    if (number) {
        spin_take(&threads.lock);
        struct delivery delivery = {action_use(number), info, context};
        spin_drop(&threads.lock);
        char *stack = handler_stack(thread_self, &delivery.action, context);
        bool there = (size_t)(stack - (char *)context) <= thread_self->alternate_stack.ss_size;
        if (action_has_handler(&delivery.action))
            deliver(&delivery, there ? NULL : stack);
    }
    leave(context, NO_CALL);
}

/* The frame is on the carrier's signal stack, which the next fault needs, and the handler may park.
 * So it moves to where the kernel would have put it for this thread. */
__attribute__((noreturn)) static void frame_move(int number, siginfo_t *info, ucontext_t *context,
                                                 char *top)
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
    frame_enter(number, moved_info, moved, fault_deliver);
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
    if (!handled || !outside) {
        action_die(number, info);
        return;
    }
    if (number != SIGSEGV && number != SIGBUS)
        fault_deliver(number, info, context);
    char *top = handler_stack(self, &action, context);
    frame_move(number, info, context,
               top ? top : (char *)context->uc_mcontext.gregs[REG_RSP] - RED_ZONE);
}

/* Only notes it, so that it is safe wherever the runtime was interrupted. */
static void on_async(int number, siginfo_t *info, ucontext_t *context, bool outside)
{
    struct carrier *self = carrier_self;
    bool for_loop = true;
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
        *mask_in(context) |= signals_kernel_mask() | (bit & ~NEVER_BLOCKED);
    } else if (info->si_code != SI_TIMER) {
        carrier_serve(context);
        store_ordered(&self->poked, false);
    } else if (info->si_timerid == self->slice_timer) {
        self->slice_over = load_relaxed(&threads.count) > 1;
        for_loop = false;
    } else {
        timer_note_fired(info);
        self->timers_fired = true;
        self->has_caught = 1;
    }
    if (load_relaxed(&self->ring_in) - load_relaxed(&self->ring_out) > count_of(self->ring) / 2) {
        *mask_in(context) |= -SIGNAL_BIT(__SIGRTMIN) & ~SIGNAL_BIT(SIGNAL_POKE);
        self->mask_stale = true;
    }
    sys_interrupt(context);
    entry_attention = 1;
    if (for_loop && !outside && self->env)
        env_request(self->env, REQUEST_CALL);
}

void entry_on_signal(int number, siginfo_t *info, void *argument, bool outside)
{
    ucontext_t *context = argument;
    greg_t *registers = context->uc_mcontext.gregs;
    /* The handler beneath may be on the carrier's signal stack, or have the carrier's signals
     * blocked. The thread must not be switched out from there. */
    if (outside && registers[REG_RIP] >= (greg_t)entry_signal &&
        registers[REG_RIP] < (greg_t)entry_signal_inside) {
        registers[REG_RIP] = (greg_t)entry_signal_inside;
        registers[REG_RCX] = true;
        outside = false;
    }
    /* A handler must see the context that was about to be resumed, and not ours. */
    if (outside && registers[REG_RIP] >= (greg_t)frame_resume_outside &&
        registers[REG_RIP] < (greg_t)frame_resume_again) {
        registers[REG_RIP] = (greg_t)frame_resume_again;
        outside = false;
    }
    if (outside)
        registers[REG_RIP] = patch_original_address(registers[REG_RIP]);
    if (number == SIGSYS && info->si_code == BY_DISPATCH) {
        if (outside || registers[REG_RAX] == ENTRY_FINISH)
            on_trap(context);
        /* The runtime has called libc, and libc the kernel. */
        struct sys_call call = call_in(registers[REG_RAX], registers);
        registers[REG_RAX] = sys_make(&call);
    } else if (SIGNAL_BIT(number) & FAULT_SIGNALS && info->si_code > 0) {
        on_fault(number, info, context, outside);
    } else {
        on_async(number, info, context, outside);
        /* No sigreturn follows, and other carriers wait for the answers to their pokes. */
        if (outside && number == SIGNAL_POKE)
            sys(rt_sigprocmask, SIG_UNBLOCK, &(signal_set){SIGNAL_BIT(SIGNAL_POKE)}, NULL,
                sizeof(signal_set));
        if (outside && number != SIGSEGV && number != SIGBUS)
            leave(context, NO_CALL);
        if (outside)
            frame_move(0, info, context, (char *)registers[REG_RSP] - RED_ZONE);
    }
}
