#include "base/cpus.h"

#include "base/sys.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
enum { TEXT_SIZE = 1024 };

static void text_read(const char *folder, const char *name, char text[TEXT_SIZE])
{
    long parent = sys(openat, AT_FDCWD, folder, O_PATH | O_CLOEXEC);
    long fd = sys(openat, parent, name, O_RDONLY | O_CLOEXEC);
    long size = sys(read, fd, text, TEXT_SIZE - 1);
    text[max_of(size, 0)] = '\0';
    sys(close, fd);
    sys(close, parent);
}

/* Returns 0 for "max" and "-1", which both mean no limit. */
static long number_at(const char *text)
{
    long value = 0;
    for (; text && *text >= '0' && *text <= '9'; text++)
        value = 10 * value + (*text - '0');
    return value;
}

static int quota_of(const char *folder, bool unified)
{
    char text[TEXT_SIZE];
    text_read(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", text);
    long quota = number_at(text);
    if (quota && !unified)
        text_read(folder, "cpu.cfs_period_us", text);
    long period = !quota ? 0 : number_at(unified ? text + strcspn(text, " ") + 1 : text);
    return period ? (int)min_of((quota + period - 1) / period, INT_MAX) : INT_MAX;
}

/* A limit holds for all the groups below it, and a container may see only the last part of the
 * path. So this takes the least along the way. */
static int cgroup_quota(void)
{
    char groups[TEXT_SIZE], folder[TEXT_SIZE + sizeof CGROUP_ROOT "/cpu"];
    text_read("/proc/self", "cgroup", groups);
    const char *first_version = strstr(groups, ":cpu,");
    first_version = first_version ? first_version : strstr(groups, ":cpu:");
    const char *line = first_version ? first_version : strstr(groups, "0::");
    const char *path = line ? strchr(line, '/') : NULL;
    char *below = stpcpy(folder, first_version ? CGROUP_ROOT "/cpu" : CGROUP_ROOT);
    *(char *)mempcpy(below, path ? path : "", path ? strcspn(path, "\n") : 0) = '\0';
    int least = INT_MAX;
    for (char *end = below + strlen(below); end; end = strrchr(below, '/')) {
        *end = '\0';
        int quota = quota_of(folder, !first_version);
        least = min_of(least, quota);
    }
    return least;
}

int cpus_usable(void)
{
    static int quota;
    cpu_set_t sets[8] = {0};
    sys(sched_getaffinity, 0, sizeof sets, sets);
    int count = CPU_COUNT_S(sizeof sets, sets);
    if (count > 1 && !load_relaxed(&quota))
        store_relaxed(&quota, cgroup_quota());
    return count > 1 ? min_of(count, load_relaxed(&quota)) : 1;
}
