/* Threads outnumber the mappings that their guards would need. `make test-crowds` has more. */
#include "test/preload/shell.h"

#define GUARDED(options) "\"$BUILT/bin/corun\" " options " \"$PROGRAMS/guarded\" "

TEST(freed_stacks_between_others_are_reused_and_unmapped)
{
    expect_outcome(shell(GUARDED("-j 2") "new 12000"), 0, "all guarded");
}

/* This thread is among the first to borrow a guard, and has lost its guard by the time that it runs
 * again. */
TEST(a_crowd_of_threads_leaves_mappings_and_an_overflow_faults)
{
    expect_outcome(shell(GUARDED("") "old 29000 16500; echo status $?"), 0, "status 139");
}
