#include "launcher/thread/cpu_time.h"

#include "base/clock.h"

#define SHORT_STRETCH (200 * MICROSECOND)

bool cpu_time_is_exact;

void cpu_time_charge(bool from_cpu_clock)
{
    struct carrier *self = carrier_self;
    int64_t now = clock_now(), used = now - self->charged_at;
    self->charged_at = now;
    store_relaxed(&self->charge_due, false);
    /* The CPU clock costs a system call. Over a short stretch the carrier has surely been running.
     */
    if (from_cpu_clock || used > SHORT_STRETCH) {
        int64_t total = carrier_cpu_time(self);
        used = max_of(min_of(used, total - self->charged), 0);
        store_relaxed(&self->charged, total);
    } else {
        counter_add(&self->charged, used);
    }
    if (self->running)
        counter_add(&self->running->cpu_time, used);
}

int64_t cpu_time_of(struct thread *thread)
{
    store_relaxed(&cpu_time_is_exact, true);
    if (thread == thread_self)
        cpu_time_charge(true);
    /* A thread that is running elsewhere may not have been charged for a long time. */
    int64_t time = load_ordered(&thread->cpu_time);
    const struct carrier *carrier = load_ordered(&thread->carrier);
    if (carrier && thread != thread_self) {
        int64_t total = carrier_cpu_time(carrier),
                uncharged = total - load_ordered(&carrier->charged);
        time += load_ordered(&thread->carrier) == carrier ? max_of(uncharged, 0) : 0;
    }
    return thread->cpu_time_told = max_of(thread->cpu_time_told, time);
}
