/* What a process inherits, or hands to its children, never stops either from running. */
#include "test/preload/corun/stats.h"

#define CONFINED "\"$PROGRAMS/confined\" "
#define SAID "runs on kernel threads: "

static int occurrences(const struct outcome *outcome, const char *text)
{
    int count = 0;
    for (const char *at = outcome->output; (at = strstr(at, text)); at++)
        count++;
    return count;
}

static void expect_native(const struct outcome *outcome)
{
    expect_outcome(outcome, 0, "kernel threads 101\n");
    ck_assert_int_eq(occurrences(outcome, SAID), 1);
    ck_assert_int_eq(occurrences(outcome, "\n"), 2);
}

static const char *const hostile[] = {"kill-epoll", "kill-prctl", "trap-membarrier", "deny-eventfd",
                                      "no-dispatch"};

TEST_LOOP(a_filter_from_before_the_command_is_not_tripped, COUNT(hostile))
{
    expect_native(shell(CONFINED "%s " CORUN CROWD "100", hostile[_i]));
}

TEST_LOOP(a_filter_from_a_wrapper_under_the_command_is_not_tripped, COUNT(hostile))
{
    expect_native(shell(CONFINED "harmless " CORUN "env " CONFINED "%s " CROWD "100 2>errors\n"
                                 "grep crowd errors",
                        hostile[_i]));
}

TEST(a_filter_that_allows_our_calls_changes_nothing)
{
    const struct outcome *outcome = shell(CONFINED "harmless " CORUN "sh -c '" CROWD "100; exit'");
    ck_assert_int_lt(figure_after(outcome, "kernel threads "), 10);
    ck_assert_int_eq(occurrences(outcome, "\n"), 1);
}

#define PRELOADED "env LD_PRELOAD=\"$BUILT/lib/libcorun-preload.so\" "

TEST(the_library_tries_a_filter_without_the_command)
{
    const struct outcome *outcome = shell(CONFINED "harmless " PRELOADED CROWD "100");
    ck_assert_int_lt(figure_after(outcome, "kernel threads "), 10);
    ck_assert_int_eq(occurrences(outcome, "\n"), 1);
}

TEST_LOOP(a_trial_that_fails_leaves_no_trace, COUNT(hostile))
{
    const struct outcome *outcome =
        shell("ulimit -c unlimited 2>/dev/null\n" CONFINED "%s " PRELOADED
              "\"$PROGRAMS/detach\" watch && echo \"files: $(ls).\"",
              hostile[_i]);
    expect_outcome(outcome, 0, "files: .");
    ck_assert_int_eq(occurrences(outcome, SAID), 1);
}

TEST_LOOP(only_a_child_that_makes_threads_says_that_it_is_native, 2)
{
    const char *how = _i ? "mdwe" : "kill-epoll";
    skip_unless(shell(CONFINED "%s true", how)->status == 0, "PR_SET_MDWE");
    expect_native(shell(CORUN CONFINED "%s sh -c 'for i in 1 2 3; do /bin/true; done; " CROWD
                                       "100; exit' 2>errors; grep -v confined errors",
                        how));
}

TEST(a_child_that_uses_musl_runs_quietly)
{
    skip_unless(shell("musl-gcc --version")->status == 0, "musl-gcc");
    const struct outcome *outcome =
        shell("echo 'int puts(const char *); int main(void) { return puts(\"ran\") < 0; }' >a.c\n"
              "musl-gcc a.c && " CORUN "sh -c './a.out; exit'");
    ck_assert_str_eq(outcome->output, "ran\n");
}
