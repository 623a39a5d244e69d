#include "io/nowait.h"

#include "core/host.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/utsname.h>

enum answer { UNASKED, NO, YES };

/* A kernel that looks at the flags refuses one that does not exist. */
static enum answer ask_whether_flags_are_checked(void)
{
    enum { NO_SUCH_FLAG = 1 << 30 };
    int ends[2];
    if (sys(pipe2, ends, O_NONBLOCK | O_CLOEXEC))
        return UNASKED;
    long result = sys(preadv2, ends[0], (&(struct iovec){&(char){0}, 1}), 1, -1, 0, NO_SUCH_FLAG);
    sys(close, ends[0]);
    sys(close, ends[1]);
    return result == -EAGAIN ? NO : YES;
}

bool nowait_is_checked(void)
{
    static enum answer answer;
    if (unlikely(load_relaxed(&answer) == UNASKED))
        store_relaxed(&answer, ask_whether_flags_are_checked());
    return load_relaxed(&answer) == YES;
}

/* The fault depends on what the disk is doing, so no probe would show it. */
static bool kernel_may_end_early(void)
{
    static enum answer answer;
    if (unlikely(load_relaxed(&answer) == UNASKED)) {
        struct utsname system;
        bool sound = !sys(uname, &system) && strverscmp(system.release, "5.11") >= 0;
        store_relaxed(&answer, sound ? NO : YES);
    }
    return load_relaxed(&answer) == YES;
}

bool nowait_ended_early(int fd, long offset)
{
    struct stat status;
    if (!kernel_may_end_early() || HOST_BRIEFLY(sys(fstat, fd, &status)))
        return false;
    /* stat does not tell the size of a block device. */
    return S_ISBLK(status.st_mode) ||
           (offset < 0 ? HOST_BRIEFLY(sys(lseek, fd, 0, SEEK_CUR)) : offset) < status.st_size;
}
