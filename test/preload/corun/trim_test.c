/* What an idle thread costs. */
#include "test/preload/shell.h"

TEST(idle_threads_give_back_dead_pages_and_keep_all_else)
{
    skip_unless(__GLIBC_PREREQ(2, 35), "glibc 2.35");
    expect_outcome(shell("\"$BUILT/bin/corun\" \"$PROGRAMS/idle\" trim"), 0, "passed");
}

TEST(a_thread_with_a_32_kib_stack_needs_no_side_stack)
{
    expect_outcome(shell("\"$BUILT/bin/corun\" \"$PROGRAMS/idle\" weigh"), 0, "passed");
}
