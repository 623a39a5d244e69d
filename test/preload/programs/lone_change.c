/* Usage: lone_change CALL. One thread changes what the kernel keeps for it alone, while the main
 * thread lives on. Prints "went on" if the change was made. */
#include "test/preload/deny.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { NOBODY = 65534 };

static long drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capset, &header, none);
}

static long forbid_making_fifos(void)
{
    struct landlock_ruleset_attr rules = {.handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_FIFO};
    long fd = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    return fd < 0 ? fd : syscall(SYS_landlock_restrict_self, fd, 0);
}

/* Raw calls, since glibc's wrappers repeat a change of ids in every thread. */
static long change(const char *call)
{
    if (strcmp(call, "setuid") == 0)
        return syscall(SYS_setuid, NOBODY);
    if (strcmp(call, "setresuid") == 0)
        return syscall(SYS_setresuid, -1, NOBODY, -1);
    if (strcmp(call, "setresgid") == 0)
        return syscall(SYS_setresgid, -1, NOBODY, -1);
    if (strcmp(call, "setgroups") == 0)
        return syscall(SYS_setgroups, 1, &(gid_t){NOBODY});
    if (strcmp(call, "setfsuid") == 0)
        return geteuid() ? -1 : syscall(SYS_setfsuid, NOBODY);
    if (strcmp(call, "capset") == 0)
        return geteuid() ? -1 : drop_capabilities();
    if (strcmp(call, "unshare") == 0)
        return unshare(CLONE_NEWUTS);
    if (strcmp(call, "setns") == 0)
        return setns(open("/proc/self/ns/uts", O_RDONLY), CLONE_NEWUTS);
    if (strcmp(call, "seccomp") == 0)
        return deny_call(SYS_getppid, EPERM, 0);
    if (strcmp(call, "landlock_restrict_self") == 0)
        return forbid_making_fifos();
    errx(2, "no such call");
}

static void *run(void *call)
{
    if (change(call) < 0)
        err(1, "the change failed");
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc != 2 || give_up_new_privileges() || pthread_create(&thread, NULL, run, argv[1]))
        return 2;
    pthread_join(thread, NULL);
    puts("went on");
    return 0;
}
