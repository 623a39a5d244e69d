/* These hooks make, copy, change or close descriptors. They keep the descriptor table up to date
 * with hooks off too.
 */
#include "hook/hook.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <termios.h>
#include <unistd.h>

#define HOOK_MAKER(name, parameters, arguments)                                                    \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        return (int)io_note_new(REAL(name) arguments);                                             \
    }

HOOK_MAKER(epoll_create, (int size), (size))
HOOK_MAKER(epoll_create1, (int flags), (flags))
HOOK_MAKER(inotify_init, (void), ())
HOOK_MAKER(inotify_init1, (int flags), (flags))

EXPORT int signalfd(int fd, const sigset_t *mask, int flags)
{
    int result = REAL(signalfd)(fd, mask, flags);
    return fd < 0 ? (int)io_note_new(result) : result;
}

EXPORT int pipe(int fds[2])
{
    return (int)io_note_pipe(REAL(pipe)(fds), fds, 0);
}

EXPORT int pipe2(int fds[2], int flags)
{
    return (int)io_note_pipe(REAL(pipe2)(fds, flags), fds, flags);
}

/* A library that comes after us and has seen the connect must see the close too. */
EXPORT int close(int fd)
{
    typeof(&close) next = REAL(close);
    if (io_parks() && real_is_libc(next))
        return (int)sys_to_libc(io_close(fd));
    return io_note_closing(fd) ? next(fd) : (int)sys_to_libc(-EBADF);
}

EXPORT int close_range(unsigned first, unsigned last, int flags)
{
    return (int)sys_to_libc(io_close_range(first, last, flags));
}

EXPORT void closefrom(int first)
{
    if (io_close_range(max_of(first, 0), ~0U, 0))
        REAL(closefrom)(first);
}

EXPORT int dup(int fd)
{
    return (int)io_note_duplicate(REAL(dup)(fd), fd);
}

EXPORT int dup3(int fd, int target, int flags)
{
    return (int)sys_to_libc(io_dup_onto(&SYS_CALL(dup3, fd, target, flags)));
}

EXPORT int dup2(int fd, int target)
{
    return fd == target ? REAL(dup2)(fd, target) : dup3(fd, target, 0);
}

/* This reads the one optional argument of fcntl, ioctl or open. libc reads it unconditionally too.
 */
#define LAST_ARGUMENT(type, name, after)                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, after);                                                                    \
    type name = va_arg(arguments, type);                                                           \
    va_end(arguments)

EXPORT int fcntl(int fd, int command, ...)
{
    LAST_ARGUMENT(long, argument, command);
    bool may_wait = command == F_SETLKW || command == F_OFD_SETLKW;
    /* libc makes a wait for a lock a cancellation point, and corrects the result of F_GETOWN. */
    if ((may_wait && !io_parks()) || command == F_GETOWN)
        return REAL(fcntl)(fd, command, argument);
    return (int)sys_to_libc(io_fcntl(fd, command, argument));
}
HOOK_ALIAS(fcntl64, fcntl);

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    LAST_ARGUMENT(void *, argument, request);
    if ((unsigned)request != FIONBIO && !io_ioctl_waits(request))
        return REAL(ioctl)(fd, request, argument);
    return (int)sys_to_libc(io_ioctl(fd, request, argument));
}

HOOK(int, tcdrain, (int fd), (fd), io_ioctl(fd, TCSBRK, (void *)1))

EXPORT int openat(int directory, const char *path, int flags, ...)
{
    LAST_ARGUMENT(mode_t, mode, flags);
    if (io_parks())
        return (int)sys_to_libc(io_openat(directory, path, flags, mode));
    return (int)io_note_new(REAL(openat)(directory, path, flags, mode));
}
HOOK_ALIAS(openat64, openat);

EXPORT int open(const char *path, int flags, ...)
{
    LAST_ARGUMENT(mode_t, mode, flags);
    if (io_parks())
        return (int)sys_to_libc(io_openat(AT_FDCWD, path, flags, mode));
    return (int)io_note_new(REAL(open)(path, flags, mode));
}
HOOK_ALIAS(open64, open);

EXPORT int creat(const char *path, mode_t mode)
{
    return open(path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}
HOOK_ALIAS(creat64, creat);

static bool needs_no_mode(int flags)
{
    return !(flags & O_CREAT) && (flags & O_TMPFILE) != O_TMPFILE;
}

HOOK_CHECKED(int, __open_2, (const char *path, int flags), needs_no_mode(flags), open(path, flags))
HOOK_ALIAS(__open64_2, __open_2);
HOOK_CHECKED(int, __openat_2, (int directory, const char *path, int flags), needs_no_mode(flags),
             openat(directory, path, flags))
HOOK_ALIAS(__openat64_2, __openat_2);

EXPORT int eventfd(unsigned count, int flags)
{
    return (int)io_note_counter(REAL(eventfd)(count, flags), flags);
}

EXPORT int timerfd_create(int clock, int flags)
{
    return (int)io_note_counter(REAL(timerfd_create)(clock, flags), flags);
}

/* libc's eventfd_read and eventfd_write call its inner read and write, which no hook sees. */

EXPORT int eventfd_read(int fd, eventfd_t *value)
{
    return read(fd, value, sizeof *value) == sizeof *value ? 0 : -1;
}

EXPORT int eventfd_write(int fd, eventfd_t value)
{
    return write(fd, &value, sizeof value) == sizeof value ? 0 : -1;
}
