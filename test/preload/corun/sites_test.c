/* The rewriting of libc's system call sites. */
#include "test/preload/corun/stats.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

/* Each call is made 1,000 times, from a few sites at most. */
enum { MAX_TRAPS = 250 };

/* The byte that libc's ELF note holds for "the x86-64 levels that I need". */
static const char *const levels[] = {NULL, "\\x07" /* up to v3 */, "\\x00" /* unknown */};

/* Runs one of the tests of pthread programs in a single process, on a libc that claims `level`. */
static const struct outcome *run_on(const char *level, const char *options, const char *test)
{
    static const char property[] = "\\x02\\x80\\x00\\xc0\\x04\\x00\\x00\\x00";
    Dl_info libc;
    EXPECT(dladdr(gnu_get_libc_version(), &libc));
    if (!level)
        return shell(RUN_WITH_STATS, test, options);
    skip_unless(__builtin_cpu_supports("avx2"), "AVX2");
    return shell("sed 's/\\(%s\\)./\\1%s/' '%s' >libc.so.6 && "
                 "LD_LIBRARY_PATH=$PWD LIBC_USES_AVX=1 " RUN_WITH_STATS,
                 property, level, libc.dli_fname, test, options);
}

static void expect_few_traps(const struct outcome *outcome)
{
    ck_assert_msg(figure_after(outcome, ", traps ") < MAX_TRAPS, "%.500s", outcome->output);
}

TEST_LOOP(hot_calls_stop_trapping, 2 * COUNT(levels))
{
    expect_few_traps(
        run_on(levels[_i / 2], _i % 2 ? "-j 2" : "", "hot_calls_give_their_results_every_time"));
}

TEST_LOOP(a_rewritten_site_keeps_the_registers_that_libc_uses, COUNT(levels))
{
    expect_few_traps(run_on(levels[_i], "", "a_call_in_libc_keeps_registers"));
}
