#include "launcher/process/proc.h"

#include "io/io.h"
#include "launcher/loop/bind.h"
#include "launcher/thread/identity.h"
#include "launcher/thread/probe.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* From glibc 2.38 on this has a name that musl lacks, and the library must load there. */
#pragma weak strtol

struct snapshot {
    char name[sizeof thread_self->name];
    bool parked;
};

static bool snapshot_take(int id, struct snapshot *snapshot)
{
    struct thread *thread = thread_lock(id);
    if (thread) {
        memcpy(snapshot->name, thread->name, sizeof snapshot->name);
        snapshot->parked = load_relaxed(&thread->co->state) == ROUTINE_PARKED;
        spin_drop(&threads.lock);
    }
    return thread;
}

static long file_holding(const char *text, int flags)
{
    long fd = io_note_new(sys(memfd_create, "corun", flags & O_CLOEXEC ? MFD_CLOEXEC : 0));
    sys(pwrite64, fd, text, strlen(text), 0);
    return fd;
}

/* pthread_setname_np writes to it next. */
static long name_open(int id, int flags)
{
    struct snapshot thread;
    char line[sizeof thread.name + 1];
    if (!snapshot_take(id, &thread))
        return -ENOENT;
    (void)snprintf(line, sizeof line, "%s\n", thread.name);
    long fd = file_holding(line, flags);
    if (fd >= 0 && (flags & O_ACCMODE) != O_RDONLY) {
        thread_self->name_fd = (int)fd;
        thread_self->name_target = id;
    }
    return fd;
}

static NOINLINE long stat_open(int id, int flags)
{
    struct snapshot thread;
    char real[640] = "", line[sizeof real + 64];
    long fd = sys(openat, AT_FDCWD, "/proc/thread-self/stat", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fd;
    sys(read, fd, real, sizeof real - 1);
    sys(close, fd);
    const char *state = strrchr(real, ')');
    if (!state || !snapshot_take(id, &thread))
        return -ENOENT;
    (void)snprintf(line, sizeof line, "%d (%s) %c%s", id, thread.name, thread.parked ? 'S' : 'R',
                   state + strlen(") R"));
    return file_holding(line, flags);
}

static NOINLINE long proc_call(struct sys_call *call, long *path_arg, int open_flags)
{
    const char *path = (const char *)*path_arg, *task = strstr(path, "/task/");
    bool own = !strncmp(path, "/proc/thread-self/", strlen("/proc/thread-self/"));
    char *rest = (char *)path + strlen("/proc/thread-self");
    long id = own ? thread_self->id
                  : strtol(task ? task + strlen("/task/") : path + strlen("/proc/"), &rest, 10);
    if (open_flags > 0 && (open_flags & O_ACCMODE) != O_RDONLY && strstr(path, "/attr/")) {
        long error = thread_require_own(BIND_RIGHTS);
        if (error)
            return error;
    }
    int kernel_id = id > INT_MAX ? 0 : thread_kernel_id(id);
    if (id > INT_MAX || (id != threads.process_id && kernel_id == id))
        return io_call(call);
    if (open_flags >= 0 && !strcmp(rest, "/comm") && (own || task))
        return name_open((int)id, open_flags);
    if (open_flags >= 0 && !strcmp(rest, "/stat") && (own || task))
        return stat_open((int)id, open_flags);
    char real[128];
    if (id != threads.process_id &&
        snprintf(real, sizeof real, "/proc/self/task/%d%s", kernel_id, rest) < (int)sizeof real)
        *path_arg = (long)real;
    long result = io_call(call);
    *path_arg = (long)path;
    return result;
}

long proc_path_call(struct sys_call *call)
{
    long *path_arg = &call->arg[call->number != SYS_open];
    const char *path = (const char *)*path_arg;
    if (unlikely(!path || !probe_read(path, 1)))
        return sys_make(call);
    /* A program that has opened /proc may name its security attributes from there. */
    if (unlikely(!strncmp(path, "thread-self/attr/", strlen("thread-self/attr/")))) {
        long error = thread_require_own(BIND_RIGHTS);
        return error ? error : io_call(call);
    }
    if (likely(strncmp(path, "/proc/", strlen("/proc/")) != 0))
        return io_call(call);
    bool opens = call->number == SYS_open || call->number == SYS_openat;
    long flags = opens ? path_arg[1] & INT_MAX : -1;
    /* The flags come first in a struct open_how. */
    if (call->number == SYS_openat2 && probe_read((void *)path_arg[1], sizeof flags))
        flags = *(long *)path_arg[1] & INT_MAX;
    return proc_call(call, path_arg, (int)flags);
}
