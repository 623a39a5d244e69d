#include "launcher/signal/turn.h"

#include "base/clock.h"
#include "io/io.h"
#include "launcher/thread/thread.h"
#include "sync/address.h"

#include <string.h>

/* threads.lock guards `set` and `users`. */
static struct turn {
    signal_set set;
    size_t users;
    uint32_t taken;
} turns[32];

/* Returns NULL if all are in use for other sets. */
static struct turn *turn_join(signal_set set)
{
    struct turn *found = NULL;
    spin_take(&threads.lock);
    for (struct turn *turn = turns; turn < turns + count_of(turns); turn++)
        if (turn->users ? turn->set == set : !found)
            found = turn;
    if (found) {
        found->set = set;
        found->users++;
    }
    spin_drop(&threads.lock);
    return found;
}

static void turn_leave(struct turn *turn, bool had_it)
{
    if (had_it)
        store_ordered(&turn->taken, false);
    if (!load_ordered(&turn->taken))
        address_wake(&turn->taken, ADDRESS_ANY, 1);
    spin_take(&threads.lock);
    turn->users--;
    spin_drop(&threads.lock);
}

long sigwait_in_turn(signal_set set, siginfo_t *info, int64_t deadline)
{
    /* Another process can aim a signal at the first thread, so that one always watches. */
    struct turn *turn = thread_self->id == threads.process_id ? NULL : turn_join(set);
    int error = 0;
    while (turn && !error && exchange(&turn->taken, true)) {
        error = address_wait(env_peek(), &turn->taken, true, ADDRESS_ANY, "signal", deadline);
        error = error == EAGAIN ? 0 : error;
    }
    struct timespec left = timespec_from_ns(deadline_left(deadline));
    long result = error == EINTR
                      ? -EINTR
                      : io_sigtimedwait(&set, info, deadline == NEVER ? NULL : &left, sizeof set);
    if (turn)
        turn_leave(turn, !error);
    return result;
}

void turns_after_fork(void)
{
    memset(turns, 0, sizeof turns);
}
