#include "io/interrupt.h"

#include "io/io.h"

static struct action libc_action;

static NO_TSAN void on_signal(int number, siginfo_t *info, void *context)
{
    if (info->si_code != SI_TKILL)
        sys_interrupt(context);
    else if (action_has_handler(&libc_action))
        libc_action.handler(number, info, context);
}

void interrupt_prepare(void)
{
    static spin_t lock;
    struct action present;
    if (handlers_are_deferred() || kernel_action(SIGNAL_INTERRUPT, NULL, &present) ||
        present.handler == on_signal)
        return;
    spin_take(&lock);
    if (libc_action.handler != present.handler)
        libc_action = present;
    struct action ours = {on_signal, SA_SIGINFO | SA_RESTART | SA_ONSTACK, NULL, 0};
#ifdef __x86_64__
    ours.flags |= ACTION_HAS_RESTORER;
    ours.restorer = sys_gate_sigreturn;
#endif
    kernel_action(SIGNAL_INTERRUPT, &ours, NULL);
    spin_drop(&lock);
}

bool interrupt_thread(long thread_id)
{
    siginfo_t info = {.si_signo = SIGNAL_INTERRUPT, .si_code = SI_QUEUE};
    interrupt_prepare();
    return !sys(rt_tgsigqueueinfo, sys(getpid, 0), thread_id, SIGNAL_INTERRUPT, &info);
}
