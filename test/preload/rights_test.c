/* What one thread changes of its rights holds for it and its children, and for nobody else. */
#include "test/preload/deny.h"
#include "test/preload/support.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sched.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Defines how a thread changes a right, which fails if it may not, and how it sees the change. */
#define RIGHT(name, change, has_changed)                                                           \
    static bool name##_change(void)                                                                \
    {                                                                                              \
        return change;                                                                             \
    }                                                                                              \
    static bool name##_has_changed(void)                                                           \
    {                                                                                              \
        return has_changed;                                                                        \
    }
#define ENTRY(name) {name##_change, name##_has_changed}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    return syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){{0}}) == 0;
}

static bool lacks_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct present[2];
    return syscall(SYS_capget, &header, present) == 0 && !present[0].permitted;
}

static bool forbid_listing(void)
{
    struct landlock_ruleset_attr rules = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_DIR};
    long fd = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    return !give_up_new_privileges() && syscall(SYS_landlock_restrict_self, fd, 0) == 0;
}

/* The kernel's own account of the calling thread. */
static bool status_has(const char *text)
{
    char status[8192] = "";
    int fd = open("/proc/thread-self/status", O_RDONLY);
    EXPECT(read(fd, status, sizeof status - 1) > 0 && close(fd) == 0);
    return strstr(status, text);
}

static bool is_named(const char *name)
{
    char present[256];
    return gethostname(present, sizeof present) == 0 && strcmp(present, name) == 0;
}

static bool keep_to_one_cpu(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) || CPU_COUNT(&cpus) < 2)
        return false;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    return sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}

static bool has_one_cpu(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1;
}

/* Field 41 of the kernel's line for the calling thread. */
static int real_policy(void)
{
    char line[1024] = "";
    int fd = open("/proc/thread-self/stat", O_RDONLY);
    EXPECT(read(fd, line, sizeof line - 1) > 0 && close(fd) == 0);
    const char *at = strrchr(line, ')');
    for (int field = 2; field < 41; field++)
        at = strchr(at + 1, ' ');
    return atoi(at);
}

static int shared_fd;

RIGHT(user, !geteuid() && !syscall(SYS_setuid, NOBODY), getuid() == NOBODY)
RIGHT(group, !geteuid() && !syscall(SYS_setresgid, -1, NOBODY, -1), getegid() == NOBODY)
RIGHT(groups, !syscall(SYS_setgroups, 1, &(gid_t){NOBODY}), status_has("Groups:\t65534 \n"))
RIGHT(file_user, !geteuid() && setfsuid(NOBODY) == 0, setfsuid(-1) == NOBODY)
RIGHT(capabilities, !lacks_capabilities() && drop_capabilities(), lacks_capabilities())
RIGHT(bounding_set, prctl(PR_CAPBSET_READ, CAP_CHOWN) && !prctl(PR_CAPBSET_DROP, CAP_CHOWN),
      !prctl(PR_CAPBSET_READ, CAP_CHOWN))
RIGHT(new_privileges, !status_has("NoNewPrivs:\t1") && !give_up_new_privileges(),
      status_has("NoNewPrivs:\t1"))
RIGHT(host_name, !unshare(CLONE_NEWUTS) && !sethostname("apart", 5), is_named("apart"))
RIGHT(file_mask, !unshare(CLONE_FS) && umask(0123) != 0123, status_has("Umask:\t0123"))
RIGHT(descriptors, !unshare(CLONE_FILES) && !close(shared_fd), fcntl(shared_fd, F_GETFD) < 0)
RIGHT(filter, !give_up_new_privileges() && !deny_call(SYS_getppid, EPERM, 0),
      syscall(SYS_getppid) < 0)
RIGHT(landlock, forbid_listing(), close(open("/", O_RDONLY)) != 0)
RIGHT(niceness, getpriority(PRIO_PROCESS, 0) < 19 && !setpriority(PRIO_PROCESS, 0, 19),
      getpriority(PRIO_PROCESS, 0) == 19)
RIGHT(policy, !sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}),
      real_policy() == SCHED_BATCH)
RIGHT(affinity, keep_to_one_cpu(), has_one_cpu())

static const struct right {
    bool (*change)(void), (*has_changed)(void);
} rights[] = {
    ENTRY(user),         ENTRY(group),        ENTRY(groups),         ENTRY(file_user),
    ENTRY(capabilities), ENTRY(bounding_set), ENTRY(new_privileges), ENTRY(host_name),
    ENTRY(file_mask),    ENTRY(descriptors),  ENTRY(filter),         ENTRY(landlock),
    ENTRY(niceness),     ENTRY(policy),       ENTRY(affinity),
};

static const struct right *right;
static atomic_bool tried, released;

THREAD(report)
{
    sleep_ms(1);
    return (void *)right->has_changed();
}

THREAD(report_later)
{
    AWAIT(tried);
    return report(NULL);
}

static void exit_with_report(void)
{
    _exit(right->has_changed());
}

static void expect_here_and_in_children(bool changed)
{
    EXPECT((bool)report(NULL) == changed && (bool)finish(start(report, NULL)) == changed);
    EXPECT(finish_child(start_child(exit_with_report)) == changed);
}

THREAD(change_and_stay)
{
    bool changed = right->change();
    tried = true;
    AWAIT(released);
    if (changed)
        expect_here_and_in_children(true);
    return (void *)changed;
}

TEST_LOOP(a_right_stays_with_its_thread_and_the_children_of_that, COUNT(rights))
{
    right = &rights[_i];
    shared_fd = fcntl(temporary_file(), F_DUPFD, 100);
    skip_unless(!right->has_changed(), "a right that is still to be given up");
    pthread_t bystander = start(report_later, NULL), changer = start(change_and_stay, NULL);
    EXPECT(!finish(bystander));
    expect_here_and_in_children(false);
    released = true;
    skip_unless(finish(changer), "root, and a kernel that has the call");
    expect_here_and_in_children(false);
}

THREAD(step_back_and_await_nobody)
{
    EXPECT(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) == 0);
    tried = true;
    AWAIT(released);
    return (void *)status_has("Uid:\t65534\t65534\t65534\t65534\n");
}

TEST(setuid_through_libc_reaches_a_thread_with_a_policy_of_its_own)
{
    skip_unless(geteuid() == 0, "root");
    pthread_t thread = start(step_back_and_await_nobody, NULL);
    AWAIT(tried);
    EXPECT(setuid(NOBODY) == 0);
    released = true;
    EXPECT(finish(thread));
}
