#include "io/interrupt.h"

#include "base/clock.h"
#include "base/real.h"

enum { HIGHEST_SIGNAL = 60 };

int interrupt_signal_given;

static void on_interrupt(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    sys_interrupt(context);
}

static bool signal_claim(int number)
{
    struct sigaction action;
    if (REAL(sigaction)(number, NULL, &action))
        return false;
    if (action.sa_handler != SIG_DFL)
        return action.sa_sigaction == on_interrupt;
    action = (struct sigaction){.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO | SA_RESTART};
    return !REAL(sigaction)(number, &action, NULL);
}

/* Looked for each time, since the program may have reset or taken the last one. */
int interrupt_signal(void)
{
    if (interrupt_signal_given)
        return interrupt_signal_given;
    for (int number = HIGHEST_SIGNAL; number >= SIGRTMIN; number--)
        if (signal_claim(number))
            return number;
    return 0;
}

long call_briefly(const struct sys_call *call, int64_t patience)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = interrupt_signal()};
    event._sigev_un._tid = (int)sys(gettid, 0);
    int timer;
    if (sys(timer_create, CLOCK_MONOTONIC, &event, &timer))
        return sys_make(call);
    signal_set ours = SIGNAL_BIT(event.sigev_signo), blocked;
    sys(rt_sigprocmask, SIG_UNBLOCK, &ours, &blocked, sizeof ours);
    store_relaxed(&sys_interrupted, 0);
    sys(timer_settime, timer, 0, &(struct itimerspec){.it_value = timespec_from_ns(patience)});
    long result = sys_gate_unless(call, &sys_interrupted);
    /* A signal that it has sent arrives on the way out of this call, and so disturbs no other. */
    sys(timer_delete, timer);
    if (blocked & ours)
        sys(rt_sigprocmask, SIG_BLOCK, &ours, NULL, sizeof ours);
    return result == -EINTR && load_relaxed(&sys_interrupted) ? -ERESTART : result;
}
