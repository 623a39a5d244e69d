/* What a worker group promises, one behaviour at a time. */
#include "support.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/stat.h>

static co_workers_t *workers;
static atomic_int counted;

static co_worker_stats_t totals(void)
{
    co_worker_stats_t sum = {0}, one;
    for (int i = 0; i < co_workers_count(workers); i++) {
        EXPECT_OK(co_workers_stats(workers, i, &one));
        EXPECT(one.busy >= 0 && one.busy <= 1);
        sum.tasks += one.tasks;
        sum.switches += one.switches;
        sum.steals += one.steals;
        sum.wakeups += one.wakeups;
        sum.queued += one.queued;
        sum.busy += one.busy;
    }
    return sum;
}

static void *count(void *unused)
{
    counted++;
    return unused;
}

/* Holds the thread, so that only another worker can bring the count about. */
static void block_until_counted(int goal)
{
    co_disable_hook_sys();
    while (counted < goal)
        usleep(200);
}

static void *tell_worker(void *unused)
{
    (void)unused;
    EXPECT(co_is_enable_sys_hook());
    return AS_POINTER(co_worker_self());
}

TEST(zero_workers_means_one_for_each_usable_cpu)
{
    cpu_set_t cpus;
    EXPECT_OK(sched_getaffinity(0, sizeof cpus, &cpus));
    for (int narrowed = 0; narrowed < 2; narrowed++) {
        workers = start_workers(0);
        EXPECT_LE(co_workers_count(workers), CPU_COUNT(&cpus)); /* A cgroup may allow fewer. */
        EXPECT_OK(co_workers_destroy(workers));
        CPU_ZERO(&cpus);
        CPU_SET(sched_getcpu(), &cpus);
        EXPECT_OK(sched_setaffinity(0, sizeof cpus, &cpus));
    }
}

static void put_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* The test has a mount namespace of its own, with the files of both versions of cgroups. */
NATIVE_TEST(zero_workers_heeds_the_quota_of_the_cgroup)
{
    cpu_set_t cpus;
    EXPECT_OK(sched_getaffinity(0, sizeof cpus, &cpus));
    skip_unless(CPU_COUNT(&cpus) > 1, "two CPUs");
    char uid_map[32], gid_map[32];
    (void)snprintf(uid_map, sizeof uid_map, "0 %u 1", geteuid());
    (void)snprintf(gid_map, sizeof gid_map, "0 %u 1", getegid());
    skip_unless(!unshare(CLONE_NEWUSER | CLONE_NEWNS) &&
                    !mount("none", "/sys/fs/cgroup", "tmpfs", 0, NULL),
                "a mount namespace");
    put_file("/proc/self/setgroups", "deny");
    put_file("/proc/self/uid_map", uid_map);
    put_file("/proc/self/gid_map", gid_map);
    EXPECT_OK(mkdir("/sys/fs/cgroup/cpu", 0700));
    put_file("/sys/fs/cgroup/cpu.max", "50000 100000\n");
    put_file("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    put_file("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    workers = start_workers(0);
    EXPECT_EQ(co_workers_count(workers), 1);
    EXPECT_OK(co_workers_destroy(workers));
}

static void announce(int worker, void *seen)
{
    EXPECT_EQ(co_worker_self(), worker);
    usleep(2000);
    ((int *)seen)[worker]++;
}

TEST(each_worker_has_called_on_start_when_create_returns)
{
    int seen[5] = {0};
    EXPECT_OK(co_workers_create_with(&workers, COUNT_OF(seen), announce, seen));
    for (int i = 0; i < COUNT_OF(seen); i++) {
        EXPECT_EQ(seen[i], 1);
        EXPECT_EQ(join(spawn_in(workers, CO_PINNED, i, tell_worker, NULL)), i);
    }
    EXPECT_EQ(co_worker_self(), -1);
    EXPECT_EQ(join(spawn(NULL, tell_worker, NULL)), -1);
    EXPECT_OK(co_workers_destroy(workers));
}

static void *count_down_through_children(void *left)
{
    EXPECT_LE(0, co_worker_self());
    EXPECT_EQ(co_workers_destroy(workers), EDEADLK);
    EXPECT_OK(co_sleep(CO_MSEC(1)));
    if (left)
        EXPECT_OK(
            co_spawn(NULL, NULL, count_down_through_children, AS_POINTER(AS_NUMBER(left) - 1)));
    return count(NULL);
}

static void *destroy_while_cancelled(void *unused)
{
    EXPECT_OK(co_cancel(co_task_self()));
    EXPECT_OK(co_workers_destroy(workers));
    return unused;
}

TEST(destroy_waits_for_tasks_and_their_children_even_if_cancelled)
{
    workers = start_workers(3);
    EXPECT_OK(co_workers_spawn(workers, NULL, NULL, count_down_through_children, AS_POINTER(19)));
    join(spawn(NULL, destroy_while_cancelled, NULL));
    EXPECT_EQ(counted, 20);
}

static void *spawn_and_hold_worker(void *unused)
{
    for (int i = 0; i < 10; i++)
        EXPECT_OK(co_spawn(NULL, NULL, count, NULL));
    block_until_counted(10);
    return unused;
}

TEST(an_idle_worker_steals_from_a_busy_one)
{
    workers = start_workers(2);
    join(spawn_in(workers, CO_PINNED, 0, spawn_and_hold_worker, NULL));
    while (totals().tasks < 11)
        EXPECT_OK(co_sleep(CO_MSEC(1)));
    co_worker_stats_t stats = totals();
    EXPECT(stats.tasks == 11 && stats.switches >= 11 && !stats.queued && stats.busy > 0);
    EXPECT_LE(10, stats.steals);
    EXPECT_OK(co_workers_destroy(workers));
}

static void *hold_worker(void *unused)
{
    block_until_counted(1);
    return unused;
}

static void *move_away_from_a_hog(void *unused)
{
    spin_for(CO_MSEC(20)); /* The other worker falls asleep. */
    stCoRoutineAttr_t here = {.flags = CO_PINNED, .worker = co_worker_self()};
    co_task_t hog = spawn(&here, hold_worker, NULL);
    while (co_worker_self() == here.worker)
        co_sched_yield();
    count(NULL);
    join(hog);
    return unused;
}

TEST(a_movable_task_leaves_a_busy_worker)
{
    workers = start_workers(2);
    join(spawn_in(workers, CO_MOVABLE, 0, move_away_from_a_hog, NULL));
    EXPECT_OK(co_workers_destroy(workers));
}

static void *queue_ten(void *unused)
{
    for (int i = 0; i < 10; i++)
        EXPECT_OK(co_spawn(NULL, NULL, count, NULL));
    EXPECT_EQ(totals().queued, 10);
    return unused;
}

TEST(the_figures_show_the_queue)
{
    workers = start_workers(1);
    join(spawn_in(workers, 0, 0, queue_ten, NULL));
    EXPECT_OK(co_workers_destroy(workers));
}

/* Returns the count of wake-ups once it has stood still for a while. */
static uint64_t let_workers_fall_asleep(void)
{
    uint64_t before;
    do {
        before = totals().wakeups;
        EXPECT_OK(co_sleep(CO_MSEC(150)));
    } while (totals().wakeups != before);
    return before;
}

TEST(idle_workers_sleep_and_a_quiet_batch_waits_for_the_flush)
{
    co_task_t tasks[100];
    workers = start_workers(4);
    uint64_t wakeups = let_workers_fall_asleep();
    for (int i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = spawn_in(workers, CO_QUIET | (i % 2 ? CO_PINNED : 0), i % 4, count, NULL);
    EXPECT_OK(co_sleep(CO_MSEC(200)));
    EXPECT_EQ(totals().wakeups, wakeups);
    EXPECT_EQ(counted, 0);
    EXPECT_OK(co_workers_flush(workers));
    join_all(tasks, COUNT_OF(tasks));
    EXPECT_OK(co_workers_destroy(workers));
}

TEST(one_task_does_not_wake_the_whole_group)
{
    workers = start_workers(8);
    uint64_t wakeups = let_workers_fall_asleep();
    join(spawn_in(workers, 0, 0, count, NULL));
    EXPECT_OK(co_sleep(CO_MSEC(50)));
    EXPECT_LE(1, totals().wakeups - wakeups);
    EXPECT_LE(totals().wakeups - wakeups, 3);
    EXPECT_OK(co_workers_destroy(workers));
}

TEST(destroy_runs_a_quiet_batch_that_was_never_flushed)
{
    workers = start_workers(2);
    EXPECT_OK(co_sleep(CO_MSEC(20)));
    EXPECT_OK(co_detach(spawn_in(workers, CO_QUIET, 0, count, NULL)));
    co_task_t joinable = spawn_in(workers, CO_QUIET, 0, return_arg, AS_POINTER(7));
    EXPECT_OK(co_workers_destroy(workers));
    EXPECT_EQ(counted, 1);
    EXPECT_EQ(join(joinable), 7);
}

static void *spawn_shared_children(void *unused)
{
    co_task_t tasks[50];
    int here = co_worker_self();
    for (int i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = spawn(stack_kind(1), tell_worker, NULL);
    spin_for(CO_MSEC(5));
    for (int i = 0; i < COUNT_OF(tasks); i++)
        EXPECT_EQ(join(tasks[i]), here);
    return unused;
}

TEST(tasks_on_a_shared_stack_stay_with_its_worker)
{
    workers = start_workers(4);
    stCoRoutineAttr_t attr = *stack_kind(1);
    attr.flags = CO_PINNED;
    attr.worker = 2;
    co_task_t task;
    EXPECT_OK(co_workers_spawn(workers, &task, &attr, tell_worker, NULL));
    EXPECT_EQ(join(task), 2);
    join(spawn_in(workers, CO_PINNED, 2, spawn_shared_children, NULL));
    EXPECT_OK(co_workers_destroy(workers));
    EXPECT_OK(co_free_sharestack(attr.share_stack));
}

NATIVE_TEST(a_group_that_cannot_start_leaves_nothing_behind)
{
    skip_unless(!runner_uses_threads(), "a process whose threads are the kernel's");
    EXPECT_OK(co_workers_destroy(start_workers(2)));
    int descriptors = open_descriptors();
    limit_growth(64 * MIB);

    int error = co_workers_create(&workers, 1024);
    EXPECT(error == EAGAIN || error == ENOMEM);

    limit_growth(-1);
    EXPECT_EQ(open_descriptors(), descriptors);
    /* The kernel counts a thread for a moment after it has been joined. */
    while (process_status("Threads") > 1)
        usleep(1000);
    workers = start_workers(2);
    EXPECT_OK(join(spawn_in(workers, 0, 0, count, NULL)));
    EXPECT_OK(co_workers_destroy(workers));
}
