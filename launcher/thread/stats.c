#include "launcher/thread/stats.h"

#include "base/log.h"
#include "base/sys.h"
#include "core/env.h"
#include "launcher/thread/call_names.h"

#include <inttypes.h>

struct stats stats;

static uint64_t switches_count(void)
{
    uint64_t switches = 0;
    for (env_t *env = env_list(); env; env = env->post.next)
        switches += load_relaxed(&env->switches);
    return switches;
}

void stats_begin(void)
{
    stats = (struct stats){.wanted = true, .earlier_switches = switches_count()};
}

void stats_print(void)
{
    if (!exchange(&stats.wanted, false) || stats.threads_made < 2)
        return;
    long pid = sys(getpid, 0);
    uint64_t traps = 0;
    for (int number = 0; number < STATS_CALLS; number++)
        traps += stats.traps[number];
    log_line("pid %ld: threads made %zu, peak %zu, switches %" PRIu64 ", traps %" PRIu64, pid,
             stats.threads_made, stats.peak, switches_count() - stats.earlier_switches, traps);
    for (;;) {
        int most = 0;
        for (int number = 0; number < STATS_CALLS; number++)
            most = stats.traps[number] > stats.traps[most] ? number : most;
        if (!stats.traps[most])
            return;
        log_line("pid %ld: %12" PRIu64 " %s", pid, stats.traps[most], call_name(most));
        stats.traps[most] = 0;
    }
}
