/* What is cached of a file is read on the spot. A call that needs the disk or a file lock goes to a
 * helper. */
#include "io/helper.h"
#include "io/io.h"
#include "io/nowait.h"
#include "io/request.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sysmacros.h>

/* A thread cannot be interrupted in such a call either, and programs do not expect it to fail. */
static long disk_call(enum lane lane, const char *what, const struct sys_call *call,
                      int vector_count)
{
    bool shielded = co_shield(true);
    long result = helper_call(lane, what, call, vector_count);
    co_shield(shielded);
    return result;
}

long io_disk_call(const char *what, const struct sys_call *call)
{
    bool syncs = call->number == SYS_fsync || call->number == SYS_fdatasync;
    return disk_call(syncs ? LANE_DISK : LANE_FILE, what, call, 0);
}

static long from_disk(int fd, struct fd_entry *entry, const struct request *request)
{
    int count;
    struct sys_call call = request_call(request, fd, 0, &count);
    bool has_offset = call.number == SYS_preadv || call.number == SYS_pwritev;
    /* The number may have come to mean a pipe or socket, which refuses an offset at once. */
    if (!has_offset || !load_relaxed(&entry->facts.is_on_device)) {
        struct stat status;
        bool known = !HOST_BRIEFLY(sys(fstat, fd, &status));
        if (known && kind_of_file(fd, &status, 0) < KIND_FILE)
            return WRONG_KIND;
        store_relaxed(&entry->facts.is_on_device,
                      known && (S_ISBLK(status.st_mode) || major(status.st_dev)));
    }
    /* A ring does not lock the file's own offset, and a remote file could hold up its thread. */
    bool suits_ring = has_offset && load_relaxed(&entry->facts.is_on_device);
    return disk_call(suits_ring ? LANE_DISK : LANE_FILE,
                     request->direction == IN ? "read" : "write", &call, count);
}

long file_transfer(int fd, struct fd_entry *entry, struct request *request)
{
    if (kind_of(entry) == KIND_SLOW_FILE || request->flags & (RWF_SYNC | RWF_DSYNC))
        return from_disk(fd, entry, request);
    bool reading = request->direction == IN;
    long result;
    /* A short read is the end of the file, or of what is cached: the next one tells which. */
    do {
        int count;
        struct sys_call call = request_call(request, fd, reading ? RWF_NOWAIT : 0, &count);
        result = HOST_BRIEFLY(sys_make(&call));
        if (reading && (result == -EAGAIN || (!result && nowait_ended_early(fd, call.arg[3])))) {
            result = from_disk(fd, entry, request);
        } else if (reading && (result == -EOPNOTSUPP || result == -ENOSYS) && !request->flags) {
            store_relaxed(&entry->facts.kind, kind_by_file_system(fd));
            result = WRONG_KIND;
        } else if (reading && result == -EOPNOTSUPP) {
            return plain_transfer(fd, request);
        }
    } while (reading && result > 0 && request_advance(request, result));
    return request->done ? (long)request->done : result;
}

long io_openat(int directory, const char *path, int flags, mode_t mode)
{
    struct sys_call call = SYS_CALL(openat, directory, path, flags, mode);
    struct stat status;
    /* Opening one end of a FIFO waits for the other. */
    bool may_wait =
        !calls_may_block() && !(flags & (O_NONBLOCK | O_DIRECTORY | O_PATH | O_EXCL | O_RDWR));
    long error = may_wait ? sys(newfstatat, directory, path, &status, 0) : -EINVAL;
    /* That is open's answer too, and saves walking the path again. */
    if ((error == -ENOENT || error == -ENOTDIR) && !(flags & (O_CREAT | O_NOFOLLOW)))
        return error;
    bool known = !error;
    if (known && S_ISFIFO(status.st_mode))
        return io_note_fifo(helper_call(LANE_ENDLESS, "open", &call, 0));
    long fd = host_make(&call);
    struct fd_entry *entry = io_note_new(fd) >= 0 && known ? fd_entry_of((int)fd) : NULL;
    if (entry)
        store_relaxed(&entry->facts.kind, kind_of_file((int)fd, &status, flags));
    return fd;
}

long io_flock(int fd, int operation)
{
    long result = HOST_BRIEFLY(sys(flock, fd, operation | LOCK_NB));
    if (result != -EAGAIN || operation & LOCK_NB)
        return result;
    return helper_call(LANE_ENDLESS, "file lock", &SYS_CALL(flock, fd, operation), 0);
}
