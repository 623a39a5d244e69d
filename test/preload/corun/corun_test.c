/* What holds only under corun. */
#include "test/preload/corun/stats.h"

enum { MAX_HELPERS = 24 };

/* The first number that follows `label`. */
static long figure(const struct outcome *outcome, const char *label)
{
    expect_outcome(outcome, 0, label);
    const char *rest = strstr(outcome->output, label);
    return atol(rest + strcspn(rest, "0123456789"));
}

static void expect_kernel_threads(const struct outcome *outcome, int jobs)
{
    ck_assert_int_ge(figure(outcome, "kernel threads"), jobs);
    ck_assert_int_le(figure(outcome, "kernel threads"), jobs + MAX_HELPERS);
}

TEST(a_thousand_threads_take_one_kernel_thread)
{
    ck_assert_int_eq(figure(shell(CROWD "1000"), "kernel threads"), 1001);
    expect_kernel_threads(shell(CORUN CROWD "1000"), 1);
}

TEST(jobs_set_the_number_of_kernel_threads)
{
    expect_kernel_threads(shell(CORUN "-j 6 " CROWD "1000"), 6);
}

TEST(ld_preload_alone_is_enough)
{
    skip_unless(shell("grep 'Seccomp:.0' /proc/self/status")->status == 0, "no seccomp filter");
    expect_kernel_threads(shell("ln -s \"$BUILT/lib\" lib\n"
                                "LD_PRELOAD=lib/libcorun-preload.so " CROWD "1000"),
                          1);
}

TEST(children_run_on_coroutines_too)
{
    expect_kernel_threads(shell(CORUN "sh -c '" CROWD "1000; exit $?'"), 1);
}

TEST(corun_runs_under_corun)
{
    expect_kernel_threads(shell(CORUN CORUN CROWD "1000"), 1);
}

TEST(forty_thousand_threads_can_exist)
{
    expect_kernel_threads(shell(CORUN CROWD "40000"), 1);
}

TEST(another_allocator_can_be_preloaded)
{
    const struct outcome *outcome = shell("LD_PRELOAD=libjemalloc.so.2 "
                                          "MALLOC_CONF=background_thread:true " CORUN CROWD "1000");
    skip_unless(!strstr(outcome->output, "'libjemalloc.so.2' from LD_PRELOAD"), "jemalloc");
    expect_kernel_threads(outcome, 1);
}

TEST(stats_go_to_standard_error)
{
    const struct outcome *outcome = shell(CORUN "--stats " CROWD "100 >/dev/null");
    /* The main thread may be counted or not. */
    ck_assert(figure(outcome, "threads made") / 2 == 50);
    ck_assert(figure(outcome, "peak") / 2 == 50);
    ck_assert_int_ge(figure(outcome, "switches"), 100);
    expect_outcome(outcome, 0, "traps");
}

TEST(nothing_is_printed_unasked)
{
    const struct outcome *outcome = shell(CORUN CROWD "10 >/dev/null");
    ck_assert_int_eq(outcome->status, 0);
    ck_assert_str_eq(outcome->output, "");
}
