/* The kernel stops a periodic timer until its signal has been taken, and then counts the periods
 * that were missed. It takes a poke for that moment, so its timer is set for one period at a time.
 */
#include "launcher/signal/timer.h"

#include "base/clock.h"
#include "base/pool.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/probe.h"

#include <limits.h>
#include <string.h>

enum { BUCKETS = 1024, FREE = -1 };

/* Reused and never freed, since a poke may still be on its way. The kernel's timer carries the
 * address of this as its value. */
struct redirect {
    struct redirect *next; /* in its bucket, or in `spare` */
    int timer, thread, number;
    union sigval value;
    clockid_t clock;
    int flags;             /* of the last timer_settime */
    int64_t due, interval; /* `due` is the first expiry that no taken signal has told of */
    int overruns;
    bool signalled; /* its signal is in the thread's queue */

    /* The poke's handler writes these. */
    struct redirect *next_fired;
    int fired_timer;
    bool has_fired;
};

/* `lock` guards the table and the redirects. It is taken after threads.lock. */
static struct redirect *buckets[BUCKETS], *spare;
static spin_t lock;
static struct redirect *fired;

static struct redirect **link_of(int timer)
{
    struct redirect **at = &buckets[(unsigned)timer % BUCKETS];
    while (*at && (*at)->timer != timer)
        at = &(*at)->next;
    return at;
}

/* Takes the lock if it returns a redirect. */
static struct redirect *redirect_lock(long timer)
{
    spin_take(&lock);
    struct redirect *redirect = *link_of((int)timer);
    if (!redirect)
        spin_drop(&lock);
    return redirect;
}

static void redirect_free(struct redirect *redirect)
{
    redirect->timer = FREE;
    redirect->next = spare;
    spare = redirect;
}

static long timer_create_for_thread(struct sys_call *call, struct sigevent event)
{
    if (event.sigev_signo < 1 || event.sigev_signo > LAST_SIGNAL || !event._sigev_un._tid ||
        signal_send(event._sigev_un._tid, &(siginfo_t){0}))
        return -EINVAL;
    spin_take(&lock);
    struct redirect *redirect = spare ? spare : pool_zalloc(sizeof *redirect);
    long result = -EAGAIN;
    if (redirect) {
        spare = redirect->next;
        memset(redirect, 0, offsetof(struct redirect, next_fired));
        redirect->clock = (clockid_t)call->arg[0];
        redirect->thread = event._sigev_un._tid;
        redirect->number = event.sigev_signo;
        redirect->value = event.sigev_value;
        event.sigev_signo = SIGNAL_POKE;
        event.sigev_value.sival_ptr = redirect;
        event._sigev_un._tid = carrier_first->id;
        if ((result = sys(timer_create, call->arg[0], &event, call->arg[2]))) {
            redirect_free(redirect);
        } else {
            redirect->timer = *(int *)call->arg[2];
            *link_of(redirect->timer) = redirect;
        }
    }
    spin_drop(&lock);
    return result;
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

long timer_delete_call(struct sys_call *call)
{
    struct redirect *redirect = redirect_lock(call->arg[0]);
    if (redirect) {
        *link_of(redirect->timer) = redirect->next;
        redirect_free(redirect);
        spin_drop(&lock);
    }
    return sys_make(call);
}

/* Setting the wall clock does not move a timer that was set to a relative time. */
static int64_t now_of(const struct redirect *redirect)
{
    struct timespec now = {0};
    bool steady = redirect->clock == CLOCK_REALTIME && !(redirect->flags & TIMER_ABSTIME);
    sys(clock_gettime, steady ? CLOCK_MONOTONIC : redirect->clock, &now);
    return timespec_to_ns(&now);
}

static int64_t sum(int64_t time, int64_t span)
{
    return span < NEVER - time ? time + span : NEVER;
}

/* The first expiry of a periodic timer after `now`. */
static int64_t due_after(const struct redirect *redirect, int64_t now)
{
    if (now < redirect->due)
        return redirect->due;
    return sum(now - (now - redirect->due) % redirect->interval, redirect->interval);
}

static struct itimerspec setting_of(const struct redirect *redirect)
{
    struct itimerspec setting = {0};
    if (redirect->interval) {
        int64_t now = now_of(redirect);
        return (struct itimerspec){timespec_from_ns(redirect->interval),
                                   timespec_from_ns(due_after(redirect, now) - now)};
    }
    sys(timer_gettime, redirect->timer, &setting);
    return setting;
}

long timer_settime_call(struct sys_call *call)
{
    const struct itimerspec *given = (const struct itimerspec *)call->arg[2];
    struct itimerspec *old = (struct itimerspec *)call->arg[3];
    bool usable = given && probe_optional(given, old, sizeof *old) &&
                  timespec_valid(&given->it_interval) && timespec_valid(&given->it_value);
    struct redirect *redirect = usable ? redirect_lock(call->arg[0]) : NULL;
    if (!redirect)
        return sys_make(call);
    struct itimerspec once = {.it_value = given->it_value};
    int64_t first = timespec_to_ns(&given->it_value),
            interval = timespec_to_ns(&given->it_interval);
    if (old)
        *old = setting_of(redirect);
    redirect->flags = (int)call->arg[1];
    redirect->interval = first ? interval : 0;
    redirect->due = redirect->flags & TIMER_ABSTIME || !redirect->interval
                        ? first
                        : sum(now_of(redirect), first);
    redirect->overruns = 0;
    long error = sys(timer_settime, redirect->timer, redirect->flags, &once, NULL);
    spin_drop(&lock);
    return error;
}

long timer_gettime_call(struct sys_call *call)
{
    struct itimerspec *setting = (struct itimerspec *)call->arg[1];
    struct redirect *redirect =
        probe_write(setting, sizeof *setting) ? redirect_lock(call->arg[0]) : NULL;
    if (!redirect)
        return sys_make(call);
    *setting = setting_of(redirect);
    spin_drop(&lock);
    return 0;
}

long timer_getoverrun_call(struct sys_call *call)
{
    struct redirect *redirect = redirect_lock(call->arg[0]);
    if (!redirect)
        return sys_make(call);
    int overruns = redirect->overruns;
    spin_drop(&lock);
    return overruns;
}

/* Starts the next period, but expires no sooner than after `pause`. Returns the periods missed. */
static int period_start(struct redirect *redirect, int64_t pause)
{
    redirect->signalled = false;
    int64_t now = redirect->interval ? now_of(redirect) : 0;
    if (!redirect->interval || (now < redirect->due && !(redirect->flags & TIMER_ABSTIME)))
        return 0; /* it has been set anew */
    int64_t missed = max_of(now - redirect->due, 0) / redirect->interval;
    redirect->due = due_after(redirect, now + pause);
    struct itimerspec next = {
        .it_value = timespec_from_ns(redirect->due - (redirect->flags & TIMER_ABSTIME ? 0 : now))};
    sys(timer_settime, redirect->timer, redirect->flags, &next, NULL);
    return (int)min_of(missed, INT_MAX);
}

void timer_signal_taken(siginfo_t *info)
{
    struct redirect *redirect = redirect_lock(info->si_timerid);
    if (redirect) {
        info->si_overrun = redirect->overruns = period_start(redirect, 0);
        spin_drop(&lock);
    }
}

void timer_note_fired(const siginfo_t *info)
{
    struct redirect *redirect = info->si_value.sival_ptr;
    if (!redirect)
        return;
    store_relaxed(&redirect->fired_timer, info->si_timerid);
    if (exchange(&redirect->has_fired, true))
        return;
    redirect->next_fired = load_relaxed(&fired);
    while (!compare_swap(&fired, &redirect->next_fired, redirect))
        continue;
}

static void timer_signal(int timer)
{
    struct redirect *redirect = redirect_lock(timer);
    if (!redirect)
        return;
    siginfo_t info = {.si_signo = redirect->number, .si_code = SI_TIMER};
    info.si_timerid = timer;
    info.si_value = redirect->value;
    int thread = redirect->thread;
    bool is_new = !redirect->signalled;
    redirect->signalled = true;
    spin_drop(&lock);
    if (!is_new || signal_post(thread, &info) > 0 || !(redirect = redirect_lock(timer)))
        return;
    /* Nobody will take the signal, so nothing else would hold a fast timer back. */
    period_start(redirect, MILLISECOND);
    spin_drop(&lock);
}

void timers_collect(void)
{
    for (struct redirect *redirect = exchange(&fired, NULL), *next; redirect; redirect = next) {
        next = redirect->next_fired;
        store_ordered(&redirect->has_fired, false);
        timer_signal(load_relaxed(&redirect->fired_timer));
    }
}

void timers_after_fork(void)
{
    memset(buckets, 0, sizeof buckets);
    spare = fired = NULL;
}
