#include "launcher/signal/pending.h"

#include "base/pool.h"
#include "launcher/signal/signal.h"

#include <sys/resource.h>

struct queued {
    struct link link;
    siginfo_t info;
};

size_t pending_count;

bool pending_add(struct pending *pending, const siginfo_t *info)
{
    signal_set bit = SIGNAL_BIT(info->si_signo);
    if (pending->set & bit && info->si_signo < __SIGRTMIN)
        return true;
    struct queued *queued = pool_alloc(sizeof *queued);
    if (!queued)
        return false;
    queued->info = *info;
    list_push(&pending->queue, &queued->link);
    pending->set |= bit;
    store_relaxed(&pending_count, pending_count + 1);
    return true;
}

bool pending_take(struct pending *pending, signal_set among, siginfo_t *info)
{
    signal_set set = pending->set & among;
    if (!set)
        return false;
    int number = __builtin_ctzl(set & FAULT_SIGNALS ? set & FAULT_SIGNALS : set) + 1;
    struct queued *taken = NULL;
    pending->set &= ~SIGNAL_BIT(number);
    list_for_each(link, &pending->queue) {
        struct queued *queued = container_of(link, struct queued, link);
        if (queued->info.si_signo != number)
            continue;
        if (taken) {
            pending->set |= SIGNAL_BIT(number);
            break;
        }
        *info = queued->info;
        list_remove(&pending->queue, link);
        taken = queued;
    }
    pool_free(taken, sizeof *taken);
    store_relaxed(&pending_count, pending_count - 1);
    return taken != NULL;
}

void pending_drop(struct pending *pending, signal_set among)
{
    for (siginfo_t info; pending_take(pending, among, &info);)
        continue;
}

bool pending_is_at_limit(void)
{
    struct rlimit limit;
    return !sys(prlimit64, 0, RLIMIT_SIGPENDING, NULL, &limit) &&
           load_relaxed(&pending_count) >= limit.rlim_cur;
}
