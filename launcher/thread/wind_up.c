#include "launcher/thread/wind_up.h"

#include "launcher/thread/futex.h"
#include "launcher/thread/stats.h"

enum { LOCK_PATIENCE = 1000 };

void process_wind_up(void)
{
    stats_print();
    /* A fault may have come while this kernel thread held the lock. */
    for (unsigned tries = 0; exchange(&threads.lock, spin_epoch) == spin_epoch; spin_pause(&tries))
        if (tries > LOCK_PATIENCE)
            return;
    list_for_each(link, &threads.all)
        robust_list_release(container_of(link, struct thread, link));
    spin_drop(&threads.lock);
}
