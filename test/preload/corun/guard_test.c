/* Threads outnumber the mappings that their guards would need. `make test-crowds` has more. */
#include "test/preload/shell.h"

#define GUARDED(options) "\"$BUILT/bin/corun\" " options " \"$PROGRAMS/guarded\" "

TEST(a_crowd_of_threads_has_guards_and_leaves_mappings)
{
    expect_outcome(shell(GUARDED("-j 2") "old 34000"), 0, "all guarded");
}

/* A thread in the middle of the crowd has lost its guard by the time that it runs again. */
TEST(an_overflow_in_a_crowd_of_threads_faults)
{
    expect_outcome(shell(GUARDED("") "old 34000 20000; echo status $?"), 0, "status 139");
}
