/* Threads take kernel threads only while they need them. */
#include "test/preload/corun/stats.h"

#include <sched.h>

#define CENSUS "\"$PROGRAMS/census\" "

TEST(threads_that_computed_and_now_wait_share_a_handful_of_kernel_threads)
{
    ck_assert_int_le(figure_after(shell(CORUN CENSUS "computed"), "kernel threads "), 5);
}

TEST(an_idle_process_has_no_wake_ups)
{
    /* The sleep that is measured has to begin and end. */
    ck_assert_int_le(figure_after(shell(CORUN CENSUS "idle"), "wake-ups "), 8);
}

static long cpus(void)
{
    return figure_after(shell("echo cpus $(nproc)"), "cpus ");
}

TEST(more_loops_start_under_saturation)
{
    skip_unless(cpus() > 1, "two CPUs");
    long loops = figure_after(shell(CORUN CENSUS "saturated"), "loops ");
    ck_assert(loops > 1 && loops <= cpus());
}

TEST(no_loop_starts_beyond_the_affinity_or_the_jobs)
{
    expect_outcome(shell("taskset -c %d " CORUN CENSUS "saturated", sched_getcpu()), 0,
                   "loops 1\n");
    expect_outcome(shell(CORUN "-j 1 " CENSUS "saturated"), 0, "loops 1\n");
}

TEST(no_loop_starts_beyond_the_quota_of_the_cgroup)
{
    skip_unless(shell("unshare -m mount -t tmpfs none /sys/fs/cgroup")->status == 0,
                "the right to mount");
    /* The files stand in for those of both versions of cgroups, in a mount namespace. */
    expect_outcome(
        shell("export BUILT; unshare -m sh -ec 'mount -t tmpfs none /sys/fs/cgroup\n"
              "cd /sys/fs/cgroup; mkdir cpu; echo 100000 100000 >cpu.max\n"
              "echo 100000 | tee cpu/cpu.cfs_quota_us >cpu/cpu.cfs_period_us\n" CORUN CENSUS
              "saturated'"),
        0, "loops 1\n");
}
