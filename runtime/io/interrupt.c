#include "io/interrupt.h"

#include "base/clock.h"
#include "io/describe.h"
#include "io/io.h"

static struct action libc_action;

static NO_TSAN void on_signal(int number, siginfo_t *info, void *context)
{
    if (info->si_code != SI_TKILL)
        sys_interrupt(context);
    else if (action_has_handler(&libc_action))
        libc_action.handler(number, info, context);
}

/* Before each use, since libc installs its own handler when the first thread is made. */
static void handler_ensure(void)
{
    static spin_t lock;
    struct action present;
    if (io_all_threads_are_coroutines || kernel_action(SIGNAL_INTERRUPT, NULL, &present) ||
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
    handler_ensure();
    return !sys(rt_tgsigqueueinfo, sys(getpid, 0), thread_id, SIGNAL_INTERRUPT, &info);
}

long call_briefly(const struct sys_call *call, int64_t patience)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGNAL_INTERRUPT};
    event._sigev_un._tid = (int)sys(gettid, 0);
    int timer;
    if (sys(timer_create, CLOCK_MONOTONIC, &event, &timer))
        return call_nonblocking((int)call->arg[0], call);
    /* A handler of the program's could take the interruption in the call's place, or jump away from
     * the timer. The preload library runs none before we have returned. */
    signal_set mask = 0;
    if (!io_all_threads_are_coroutines)
        mask_replace(~SIGNAL_BIT(SIGNAL_INTERRUPT), &mask);
    handler_ensure();
    sys_interrupted = 0;
    sys(timer_settime, timer, 0, &(struct itimerspec){.it_value = timespec_from_ns(patience)});
    long result = sys_gate_unless(call, &sys_interrupted);
    /* A signal that it has sent arrives on the way out of this call, and so disturbs no other. */
    sys(timer_delete, timer);
    if (!io_all_threads_are_coroutines)
        mask_replace(mask, NULL);
    return result == -EINTR ? -ERESTART : result;
}
