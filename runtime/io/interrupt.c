#include "io/interrupt.h"

#include "base/clock.h"
#include "io/io.h"

static struct action libc_action;

static NO_TSAN void on_signal(int number, siginfo_t *info, void *context)
{
    if (info->si_code != SI_TKILL)
        sys_interrupt(context);
    else if (action_has_handler(&libc_action))
        libc_action.handler(number, info, context);
}

/* Installs the handler. Call it before each use of the signal, since libc installs its own when the
 * first thread is made. */
static void interrupt_prepare(void)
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

int interrupt_timer_new(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGNAL_INTERRUPT};
    event._sigev_un._tid = (int)sys(gettid, 0);
    int timer;
    interrupt_prepare();
    return sys(timer_create, CLOCK_MONOTONIC, &event, &timer) ? -1 : timer;
}

bool interrupt_timer_set(int timer, int64_t delay)
{
    return timer >= 0 &&
           !sys(timer_settime, timer, 0, &(struct itimerspec){.it_value = timespec_from_ns(delay)});
}

int interrupt_timer_start(int64_t delay)
{
    int timer = interrupt_timer_new();
    interrupt_timer_set(timer, delay);
    return timer;
}
