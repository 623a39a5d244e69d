#include "launcher/signal/timer.h"

#include "base/pool.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/probe.h"

/* Reused and never freed, since a signal may still be on its way. The kernel's timer carries the
 * address of this as its value. */
struct redirect {
    struct redirect *next, *next_fired;
    int timer; /* -1 when free */
    int thread, number;
    union sigval value;
    int fired_timer, expiries; /* since it was last collected */
};

static struct redirect *redirects, *fired;
static spin_t lock;

static struct redirect *redirect_find(int timer)
{
    struct redirect *redirect = redirects;
    while (redirect && redirect->timer != timer)
        redirect = redirect->next;
    return redirect;
}

static long timer_create_for_thread(struct sys_call *call, struct sigevent event)
{
    if (event.sigev_signo < 1 || event.sigev_signo > LAST_SIGNAL ||
        signal_send(event._sigev_un._tid, &(siginfo_t){0}))
        return -EINVAL;
    spin_take(&lock);
    struct redirect *redirect = redirect_find(-1);
    if (!redirect && (redirect = pool_zalloc(sizeof *redirect))) {
        redirect->next = redirects;
        redirect->timer = -1;
        redirects = redirect;
    }
    long result = -EAGAIN;
    if (redirect) {
        redirect->thread = event._sigev_un._tid;
        redirect->number = event.sigev_signo;
        redirect->value = event.sigev_value;
        event.sigev_signo = SIGNAL_POKE;
        event.sigev_value.sival_ptr = redirect;
        event._sigev_un._tid = carrier_first->id;
        result = sys(timer_create, call->arg[0], &event, call->arg[2]);
        redirect->timer = result ? -1 : *(int *)call->arg[2];
    }
    spin_drop(&lock);
    return result;
}

long timer_delete_call(struct sys_call *call)
{
    spin_take(&lock);
    struct redirect *redirect = redirect_find((int)call->arg[0]);
    if (redirect)
        redirect->timer = -1;
    spin_drop(&lock);
    return sys_make(call);
}

long timer_create_call(struct sys_call *call)
{
    /* The nearest that the kernel can count. */
    if (clock_thread_id((clockid_t)call->arg[0]))
        call->arg[0] = CLOCK_PROCESS_CPUTIME_ID;
    const struct sigevent *event = (const struct sigevent *)call->arg[1];
    if (event && probe_read(event, sizeof *event) && event->sigev_notify == SIGEV_THREAD_ID)
        return timer_create_for_thread(call, *event);
    return sys_make(call);
}

void timer_note_fired(const siginfo_t *info)
{
    struct redirect *redirect = info->si_value.sival_ptr;
    if (!redirect)
        return;
    redirect->fired_timer = info->si_timerid;
    if (fetch_add(&redirect->expiries, 1 + info->si_overrun))
        return;
    redirect->next_fired = load_relaxed(&fired);
    while (!compare_swap(&fired, &redirect->next_fired, redirect))
        continue;
}

void timers_collect(void)
{
    for (struct redirect *redirect = exchange(&fired, NULL), *next; redirect; redirect = next) {
        next = redirect->next_fired;
        siginfo_t info = {.si_signo = redirect->number, .si_code = SI_TIMER};
        info.si_overrun = exchange(&redirect->expiries, 0) - 1;
        info.si_timerid = redirect->fired_timer;
        info.si_value = redirect->value;
        if (info.si_timerid == load_relaxed(&redirect->timer))
            signal_send(redirect->thread, &info);
    }
}

void timers_after_fork(void)
{
    redirects = fired = NULL;
}
