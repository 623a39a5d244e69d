#include "launcher/loop/monitor.h"

#include "base/clock.h"
#include "io/interrupt.h"
#include "launcher/loop/drive.h"
#include "launcher/signal/signal.h"

/* Each look costs a loop on the same core two context switches. So for each such stretch without a
 * take-over, the looks come a tick further apart, up to LONGEST_INTERVAL. */
#define CALM_STRETCH (100 * MILLISECOND)
#define LONGEST_INTERVAL (4 * TICK)
/* After a take-over the monitor looks again this soon, since more such threads may be queued. The
 * interval then doubles until it is a tick or more again. */
#define SHORTEST_INTERVAL (50 * MICROSECOND)
/* A thread may always compute for this long. Shorter runs would not repay a take-over. */
#define SHORTEST_RUN (300 * MICROSECOND)
/* Threads that switch more often than this lose more by waking each other across loops than they
 * gain from another core. */
#define SHORTEST_SHARED_RUN (2 * MICROSECOND)
enum { SATURATED_TICKS = 3, LOAD_TICKS = 16 };

/* Returns whether it has asked for the loop to be taken over. */
static bool loop_inspect(struct loop *loop, int64_t now, int64_t interval)
{
    struct carrier *carrier = load_acquire(&loop->carrier);
    struct sighting *seen = &loop->seen, last = *seen;
    seen->carrier = load_relaxed(&loop->idle) ? NULL : carrier;
    if (!seen->carrier)
        return false;
    seen->at = now;
    seen->switches = load_relaxed(&loop->env->switches);
    seen->idle_spells = load_relaxed(&loop->idle_spells);
    seen->cpu_time = carrier_cpu_time(carrier);
    store_relaxed(&carrier->charge_due, true);
    bool stayed_busy = last.carrier == carrier && last.idle_spells == seen->idle_spells;
    if (!stayed_busy || last.switches != seen->switches) {
        seen->running_since = now;
        seen->cpu_time_then = seen->cpu_time;
    }

    /* A busy carrier that uses little CPU time is blocked in the kernel, by one thread or many. */
    int64_t elapsed = now - last.at, run = now - seen->running_since;
    bool blocked = stayed_busy && elapsed >= SHORTEST_INTERVAL &&
                   seen->cpu_time - last.cpu_time < elapsed / 4 &&
                   load_relaxed(&carrier->state) == CARRIER_AWAY;
    if (!blocked && run < max_of(interval, SHORTEST_RUN))
        return false;
    store_relaxed(&carrier->solo_since, blocked ? seen->cpu_time : seen->cpu_time_then);
    return loop_relieve(loop, seen->switches);
}

static void load_sample(struct loop *loop, int64_t elapsed)
{
    bool busy = !load_relaxed(&loop->idle);
    int load = load_relaxed(&loop->load);
    /* Of more than one interval, the monitor has slept through the rest, and so has every loop. */
    for (int64_t left = elapsed - 2 * LONGEST_INTERVAL; left > 0 && load; left -= TICK)
        load = load * (LOAD_TICKS - 1) / LOAD_TICKS;
    store_relaxed(&loop->load, (load * (LOAD_TICKS - 1) + busy * FULL_LOAD) / LOAD_TICKS);

    struct sighting *seen = &loop->seen;
    uint64_t switches = load_relaxed(&loop->env->switches);
    int64_t made = (int64_t)(switches - seen->switches_at_tick);
    seen->switches_at_tick = switches;
    bool queued = busy && made && made < elapsed / SHORTEST_SHARED_RUN &&
                  load_relaxed(&loop->env->sched.runnable.first);
    seen->backlog = queued ? seen->backlog + 1 : 0;
    if (seen->backlog == SATURATED_TICKS) {
        seen->backlog = 0;
        store_relaxed(&loop->overloaded, true);
    }
}

static void loops_balance(int count, int64_t elapsed)
{
    for (int i = 0; i < count; i++)
        load_sample(&loops.all[i], elapsed);
    int load = load_relaxed(&loops.all[0].load);
    for (int i = 1; i < count && !loops.fixed_count; i++) {
        load += load_relaxed(&loops.all[i].load);
        if (load < FULL_LOAD / 2)
            store_relaxed(&loops.all[i].draining, true);
    }
}

static void monitor_sleep(int timer, int64_t until)
{
    if (loops_are_idle()) {
        store_relaxed(&loops.monitor_timer, timer);
        store_ordered(&loops.monitor_asleep, true);
        until = loops_are_idle() ? NEVER : until;
    }
    carrier_sleep(&monitor_alarm, until);
    store_relaxed(&loops.monitor_asleep, false);
}

void monitor_run(void *unused)
{
    int64_t interval = TICK, balanced_at = clock_now(), hit_at = balanced_at;
    int timer = interrupt_timer_new();
    carrier_collect_leaver();
    while (!load_ordered(&loops.closing)) {
        bool asked = carrier_take_question();
        signals_collect();
        if (asked)
            carrier_answer();
        if (carrier_self != load_relaxed(&carrier_monitor))
            break;
        int64_t now = clock_now();
        int count = load_acquire(&loops.count);
        bool hit = false;
        for (int i = 0; i < count; i++)
            hit |= loop_inspect(&loops.all[i], now, interval);
        hit_at = hit ? now : hit_at;
        int64_t longest = min_of(TICK + (now - hit_at) / CALM_STRETCH * TICK, LONGEST_INTERVAL);
        interval = hit ? SHORTEST_INTERVAL : min_of(2 * interval, longest);
        if (now - balanced_at >= TICK) {
            loops_balance(count, now - balanced_at);
            balanced_at = now;
        }
        monitor_sleep(timer, now + interval);
    }
    if (timer >= 0)
        sys(timer_delete, timer);
    carrier_drive(unused);
}
