/* These hooks open and close a FILE. */
#include "fd/fd.h"
#include "hook/claim.h"
#include "hook/flush.h"
#include "hook/hook.h"
#include "hook/proxy.h"
#include "hook/stream.h"
#include "hook/stream_lock.h"

#include <fcntl.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

EXPORT FILE *fdopen(int fd, const char *mode)
{
    FILE *file = REAL(fdopen)(fd, mode);
    if (file)
        stream_prepare(file);
    return file;
}

/* Opening one end of a FIFO waits for the other, so libc must not be the one to do it. */
EXPORT FILE *fopen(const char *path, const char *mode)
{
    struct stat status;
    if (!io_parks() || !*mode || !strchr("rwa", *mode) || strpbrk(mode, "+x") ||
        sys(newfstatat, AT_FDCWD, path, &status, 0) || !S_ISFIFO(status.st_mode))
        return REAL(fopen)(path, mode);
    int fd = open(path, (*mode == 'r' ? O_RDONLY : O_WRONLY) | (strchr(mode, 'e') ? O_CLOEXEC : 0));
    FILE *file = fd < 0 ? NULL : fdopen(fd, mode);
    if (fd >= 0 && !file)
        io_close(fd);
    return file;
}
HOOK_ALIAS(fopen64, fopen);

/* libc is about to close the descriptor unseen. Returns errno if the flush failed. */
static int stream_closing(FILE *file)
{
    if (stream_descriptor(file) < 0)
        return 0;
    /* libc would wait for the FILE while it holds the lock of its list of them. */
    stream_lock(file);
    int error = __fpending(file) && REAL(fflush)(file) ? errno : 0;
    stream_leave(file, STREAM_LOCKED);
    io_note_closing(file->_fileno);
    return error;
}

EXPORT int fclose(FILE *file)
{
    int error = stream_closing(file);
    flush_close_begin();
    int result = REAL(fclose)(file);
    flush_close_end();
    return error ? (int)sys_to_libc(-error) : result;
}

EXPORT FILE *freopen(const char *path, const char *mode, FILE *file)
{
    stream_closing(file);
    flush_close_begin();
    file = REAL(freopen)(path, mode, file);
    flush_close_end();
    return file;
}
HOOK_ALIAS(freopen64, freopen);

EXPORT FILE *popen(const char *command, const char *mode)
{
    fd_share_all(true);
    FILE *file = REAL(popen)(command, mode);
    if (file) {
        io_note_new(file->_fileno);
        stream_prepare_own_table(file);
    }
    return file;
}

struct pclose_job {
    struct job job;
    FILE *file;
    int result, error;
};

static void pclose_run(struct job *job)
{
    struct pclose_job *self = (struct pclose_job *)job;
    self->result = REAL(pclose)(self->file);
    self->error = errno;
}

EXPORT int pclose(FILE *file)
{
    stream_closing(file);
    struct pclose_job job = {{.run = pclose_run}, .file = file};
    flush_close_begin();
    if (!io_parks() || proxy_run(&job.job, sizeof job, "child"))
        pclose_run(&job.job);
    flush_close_end();
    return job.result < 0 ? (int)sys_to_libc(-job.error) : job.result;
}
