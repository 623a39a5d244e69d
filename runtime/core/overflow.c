#include "core/overflow.h"

#include "base/log.h"
#include "base/sys.h"
#include "core/env.h"
#include "core/handler.h"
#include "core/share.h"
#include "core/specific.h"

#include <ucontext.h>

/* The program's SIGSEGV handler runs here too. */
enum { SIGNAL_STACK_SIZE = 256 << 10, LARGEST_SIGNAL_FRAME = 12 << 10 };

static const char *stack_pointer(const ucontext_t *context)
{
#ifdef __x86_64__
    return (const char *)context->uc_mcontext.gregs[REG_RSP];
#else
    return (const char *)context->uc_mcontext.sp;
#endif
}

static bool overflow_report(siginfo_t *info, void *context)
{
    routine_t *co = routine_peek();
    struct stack *stack = co && info->si_code > 0 ? routine_stack(co) : NULL;
    if (!stack)
        return false;
    /* When there is no room for a signal's frame, the kernel gives no address. */
    const char *address = info->si_code == SI_KERNEL ? stack_pointer(context) - LARGEST_SIGNAL_FRAME
                                                     : (const char *)info->si_addr;
    if (address >= stack->low || address < stack->low - STACK_GUARD)
        return false;
    size_t size = stack_class_size(stack->size_class);
    log_line("stack overflow in %s, whose stack size is %zu bytes (%zu KiB)",
             routine_label(co).text, size, size >> 10);
    return true;
}

bool overflow_watch(env_t *env)
{
    if (env->overflow.watched)
        return true;
    stack_t present;
    if (!sys(sigaltstack, NULL, &present) && present.ss_flags & SS_DISABLE) {
        struct stack *stack = env->overflow.signal_stack =
            stack_new(stack_size_class(SIGNAL_STACK_SIZE));
        if (!stack)
            return false;
        stack_t ours = {.ss_sp = stack->low, .ss_size = (char *)stack - stack->low};
        sys(sigaltstack, &ours, NULL);
    }
    handler_watch_faults(overflow_report);
    env->overflow.watched = true;
    return true;
}

void overflow_unwatch(env_t *env)
{
    stack_t present;
    env->overflow.watched = false;
    if (!env->overflow.signal_stack)
        return;
    if (!sys(sigaltstack, NULL, &present) && present.ss_sp == env->overflow.signal_stack->low)
        sys(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL);
    stack_free(env->overflow.signal_stack);
    env->overflow.signal_stack = NULL;
}
