/* The work grows with the number of threads, and no faster. */
#include "test/preload/corun/stats.h"

/* Each has a few hundred threads. */
static const char *const crowds[] = {
    "a_lock_with_priority_inheritance_goes_to_its_waiters_first",
    "each_of_many_threads_waits_for_a_timer_of_its_own",
};

TEST_LOOP(a_waiting_thread_is_woken_a_few_times_only, COUNT(crowds))
{
    const struct outcome *outcome = shell(RUN_WITH_STATS, crowds[_i], "");
    ck_assert_int_lt(figure_after(outcome, "switches "),
                     10 * figure_after(outcome, "threads made "));
}
