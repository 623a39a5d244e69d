#include "launcher/thread/stats.h"

#include "base/log.h"
#include "core/env.h"
#include "launcher/thread/call_names.h"

#include <inttypes.h>

struct stats stats;

void stats_print(void)
{
    if (!exchange(&stats.wanted, false))
        return;
    uint64_t switches = 0, traps = 0;
    for (env_t *env = env_list(); env; env = env->post.next)
        switches += load_relaxed(&env->switches);
    for (int number = 0; number < STATS_CALLS; number++)
        traps += stats.traps[number];
    log_line("threads made %zu, peak %zu, switches %" PRIu64 ", traps %" PRIu64, stats.threads_made,
             stats.peak, switches, traps);
    for (;;) {
        int most = 0;
        for (int number = 0; number < STATS_CALLS; number++)
            most = stats.traps[number] > stats.traps[most] ? number : most;
        if (!stats.traps[most])
            return;
        log_line("%12" PRIu64 " %s", stats.traps[most], call_name(most));
        stats.traps[most] = 0;
    }
}
