#include "test/differential/support/file_locks.h"

#include "test/differential/support/descriptors.h"
#include "test/differential/support/expect.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

const char *const file_lock_names[FILE_LOCKS] = {"flock",   "F_OFD_SETLKW", "F_SETLKW",
                                                 "fcntl64", "lockf",        "lockf64"};
static int childs_file;

int lock_file_as(int spelling, int fd)
{
    struct flock whole = {.l_type = F_WRLCK};
    switch (spelling) {
    case BY_FLOCK:
        return flock(fd, LOCK_EX);
    case BY_OFD_SETLKW:
        return fcntl(fd, F_OFD_SETLKW, &whole);
    case BY_SETLKW:
        return fcntl(fd, F_SETLKW, &whole);
    case BY_FCNTL64:
        return fcntl64(fd, F_SETLKW, &whole);
    case BY_LOCKF:
        return lockf(fd, F_LOCK, 0);
    default:
        return lockf64(fd, F_LOCK, 0);
    }
}

static void lock_anew(int spelling)
{
    EXPECT_OK(lock_file_as(spelling, MUST(reopen(childs_file, O_RDWR))));
}

held_child_t child_hold_lock(int spelling, int fd)
{
    childs_file = fd;
    return child_hold(lock_anew, spelling);
}

static void exit_with_1_if_locked(int spelling)
{
    int fd = MUST(reopen(childs_file, O_RDWR));
    if ((spelling == BY_FLOCK ? flock(fd, LOCK_EX | LOCK_NB) : lockf(fd, F_TLOCK, 0)) != 0)
        _exit(errno == EAGAIN ? 1 : 2);
}

int file_is_locked(int spelling, int fd)
{
    int status = -1;
    childs_file = fd;
    MUST(waitpid(child_start(exit_with_1_if_locked, spelling), &status, 0));
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status);
}
