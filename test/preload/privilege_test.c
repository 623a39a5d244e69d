/* After a process gives up rights, no kernel thread in it keeps them. */
#include "test/preload/deny.h"
#include "test/preload/support.h"

#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>

#define ALL_NOBODY "\t65534\t65534\t65534\t65534\n"
#define NO_CAPABILITIES "\t0000000000000000\n"

static void expect_in_every_task(const char *line)
{
    glob_t tasks;
    EXPECT(glob("/proc/self/task/*/status", 0, NULL, &tasks) == 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char status[8192] = "";
        int fd = open(tasks.gl_pathv[i], O_RDONLY);
        /* A task may end meanwhile. */
        if (fd >= 0 && read(fd, status, sizeof status - 1) > 0 && !strstr(status, line))
            ck_abort_msg("%s lacks \"%s\":\n%.1500s", tasks.gl_pathv[i], line, status);
        close(fd);
    }
    globfree(&tasks);
}

static int locked_file;
static atomic_bool released;
static atomic_int last_tid;

THREAD(sync_file)
{
    last_tid = gettid();
    EXPECT(write(locked_file, "x", 1) == 1 && fsync(locked_file) == 0);
    return NULL;
}

THREAD(wait_for_lock)
{
    EXPECT(flock((int)(long)arg, LOCK_EX) == 0);
    return (void *)syscall(SYS_getppid);
}

THREAD(spin)
{
    while (!released)
        continue;
    return (void *)syscall(SYS_getppid);
}

static pthread_t company[2];

/* Leaves a thread that computes, one that waits for a file lock, and whatever served an fsync. */
static void gather_company(void)
{
    locked_file = temporary_file();
    EXPECT(flock(locked_file, LOCK_EX) == 0);
    company[0] = start(wait_for_lock, (void *)(long)reopen(locked_file));
    company[1] = start(spin, NULL);
    sleep_ms(SETTLE_MS);
    sync_file(NULL);
}

static void dismiss_company(long parent)
{
    released = true;
    EXPECT(flock(locked_file, LOCK_UN) == 0);
    for (int i = 0; i < COUNT(company); i++)
        EXPECT((long)finish(company[i]) == parent);
}

THREAD(become_nobody)
{
    EXPECT(setgroups(1, &(gid_t){NOBODY}) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    return NULL;
}

static void expect_nobody(void)
{
    expect_in_every_task("Uid:" ALL_NOBODY);
    expect_in_every_task("Gid:" ALL_NOBODY);
    expect_in_every_task("Groups:\t65534 \n");
    expect_in_every_task("CapPrm:" NO_CAPABILITIES);
    EXPECT_ERROR(setuid(0), EPERM);
}

TEST_LOOP(setuid_from_any_thread_reaches_every_task, 2)
{
    skip_unless(geteuid() == 0, "root");
    gather_company();
    if (_i)
        finish(start(become_nobody, NULL));
    else
        become_nobody(NULL);
    expect_nobody();
    dismiss_company(getppid());
    run_threads(4, sync_file);
    expect_nobody();
}

/* Unlike setuid, this fails or goes wrong if it is made twice on one kernel thread. */
TEST(swapping_ids_happens_once_in_every_task)
{
    skip_unless(geteuid() == 0, "root");
    gather_company();
    EXPECT(setreuid(1, 2) == 0 && setreuid(2, 1) == 0);
    expect_in_every_task("Uid:\t2\t1\t1\t1\n");
    dismiss_company(getppid());
}

TEST(seteuid_can_be_undone_in_every_task)
{
    skip_unless(geteuid() == 0, "root");
    gather_company();
    EXPECT(seteuid(NOBODY) == 0);
    expect_in_every_task("Uid:\t0\t65534\t0\t65534\n");
    EXPECT(seteuid(0) == 0);
    expect_in_every_task("Uid:\t0\t0\t0\t0\n");
    dismiss_company(getppid());
}

TEST(a_synchronised_seccomp_filter_reaches_every_task)
{
    gather_company();
    EXPECT(give_up_new_privileges() == 0);
    EXPECT(deny_call(SYS_getppid, EPERM, SECCOMP_FILTER_FLAG_TSYNC) == 0);
    expect_in_every_task("Seccomp:\t2\n");
    expect_in_every_task("NoNewPrivs:\t1\n");
    dismiss_company(-1);
}

/* The program has one thread again, but a runtime beneath it may still have several. */
static void be_alone_after_threads(void)
{
    locked_file = temporary_file();
    for (int i = 0; i < 2; i++) {
        finish(start(sync_file, NULL));
        AWAIT(tgkill(getpid(), last_tid, 0) == -1);
    }
}

TEST(a_sandbox_entered_by_the_only_thread_covers_every_task)
{
    be_alone_after_threads();
    EXPECT(give_up_new_privileges() == 0 && deny_call(SYS_getppid, EPERM, 0) == 0);
    expect_in_every_task("Seccomp:\t2\n");
    expect_in_every_task("NoNewPrivs:\t1\n");
    gather_company();
    expect_in_every_task("Seccomp:\t2\n");
    dismiss_company(-1);
}

TEST(capabilities_dropped_by_the_only_thread_leave_every_task)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    skip_unless(geteuid() == 0, "root");
    be_alone_after_threads();
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++)
        continue;
    EXPECT(syscall(SYS_capset, &header, none) == 0);
    expect_in_every_task("CapBnd:" NO_CAPABILITIES);
    expect_in_every_task("CapPrm:" NO_CAPABILITIES);
}

TEST(a_namespace_entered_by_the_only_thread_holds_every_task)
{
    char own[64] = "", other[64] = "";
    glob_t tasks;
    be_alone_after_threads();
    skip_unless(unshare(CLONE_NEWUTS) == 0, "the right to make namespaces");
    gather_company();
    EXPECT(readlink("/proc/thread-self/ns/uts", own, sizeof own - 1) > 0);
    EXPECT(glob("/proc/self/task/*/ns/uts", 0, NULL, &tasks) == 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++)
        EXPECT(readlink(tasks.gl_pathv[i], other, sizeof other - 1) < 0 || !strcmp(own, other));
    dismiss_company(getppid());
}
