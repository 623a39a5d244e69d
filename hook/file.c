/* These hooks read and write files at an offset, move bytes between them, and sync and lock them.
 */
#include "hook/hook.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

HOOK_AS(ssize_t, pread, pread64, (int fd, void *buffer, size_t size, off_t at),
        (fd, buffer, size, at))
HOOK_ALIAS(pread64, pread);
HOOK_CHECKED(ssize_t, __pread_chk, (int fd, void *buffer, size_t size, off_t at, size_t capacity),
             size <= capacity, pread(fd, buffer, size, at))
HOOK_ALIAS(__pread64_chk, __pread_chk);
HOOK_AS(ssize_t, pwrite, pwrite64, (int fd, const void *buffer, size_t size, off_t at),
        (fd, buffer, size, at))
HOOK_ALIAS(pwrite64, pwrite);
HOOK_AS(ssize_t, preadv, preadv, (int fd, const struct iovec *vector, int count, off_t at),
        (fd, vector, count, at))
HOOK_ALIAS(preadv64, preadv);
HOOK_AS(ssize_t, pwritev, pwritev, (int fd, const struct iovec *vector, int count, off_t at),
        (fd, vector, count, at))
HOOK_ALIAS(pwritev64, pwritev);
HOOK(ssize_t, preadv2, (int fd, const struct iovec *vector, int count, off_t at, int flags),
     (fd, vector, count, at, flags), io_readv(fd, vector, count, at, flags))
HOOK_ALIAS(preadv64v2, preadv2);
HOOK(ssize_t, pwritev2, (int fd, const struct iovec *vector, int count, off_t at, int flags),
     (fd, vector, count, at, flags), io_writev(fd, vector, count, at, flags))
HOOK_ALIAS(pwritev64v2, pwritev2);

HOOK_AS(ssize_t, sendfile, sendfile, (int to, int from, off_t *at, size_t size),
        (to, from, at, size))
HOOK_ALIAS(sendfile64, sendfile);
HOOK_AS(ssize_t, splice, splice,
        (int from, off_t *from_at, int to, off_t *to_at, size_t size, unsigned flags),
        (from, from_at, to, to_at, size, flags))
HOOK_AS(ssize_t, copy_file_range, copy_file_range,
        (int from, off_t *from_at, int to, off_t *to_at, size_t size, unsigned flags),
        (from, from_at, to, to_at, size, flags))
HOOK_AS(ssize_t, tee, tee, (int from, int to, size_t size, unsigned flags), (from, to, size, flags))
HOOK_AS(ssize_t, vmsplice, vmsplice,
        (int fd, const struct iovec *vector, size_t count, unsigned flags),
        (fd, vector, count, flags))

HOOK_AS(int, fsync, fsync, (int fd), (fd))
HOOK_AS(int, fdatasync, fdatasync, (int fd), (fd))
HOOK_AS(int, syncfs, syncfs, (int fd), (fd))
HOOK_AS(int, msync, msync, (void *memory, size_t size, int flags), (memory, size, flags))
HOOK_AS(int, sync_file_range, sync_file_range, (int fd, off_t at, off_t size, unsigned flags),
        (fd, at, size, flags))
HOOK_AS(int, fallocate, fallocate, (int fd, int mode, off_t at, off_t size), (fd, mode, at, size))
HOOK_ALIAS(fallocate64, fallocate);

EXPORT void sync(void)
{
    io_call(&SYS_CALL(sync, 0));
}

HOOK_AS(int, flock, flock, (int fd, int operation), (fd, operation))

EXPORT int lockf(int fd, int command, off_t size)
{
    if (command != F_LOCK)
        return REAL(lockf)(fd, command, size);
    return fcntl(fd, F_SETLKW,
                 &(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_CUR, .l_len = size});
}
HOOK_ALIAS(lockf64, lockf);
