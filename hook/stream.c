#include "hook/stream.h"

#include "hook/callback.h"
#include "hook/contend.h"
#include "hook/process.h"
#include "io/describe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct stream {
    FILE *file;
    int fd;
    pid_t shell; /* popen's */
    routine_t *owner;
    unsigned depth;
};

static struct stream *stream_of(FILE *file)
{
    struct fd_entry *entry = file ? fd_find(file->_fileno) : NULL;
    struct stream *stream = entry ? load_acquire(&entry->stream) : NULL;
    return stream && stream->file == file ? stream : NULL;
}

static int lock_attempt(void *object)
{
    struct stream *stream = object;
    routine_t *self = routine_peek(), *owner = NULL;
    if (!compare_swap(&stream->owner, &owner, self) && owner != self)
        return EBUSY;
    stream->depth++;
    return 0;
}

static bool lock_needs_polling(void *object)
{
    return !object;
}

struct stream *stream_lock(FILE *file)
{
    static const struct contest contest = {"stdio", lock_attempt, lock_needs_polling, ADDRESS_ANY,
                                           false};
    struct stream *stream = io_parks() ? stream_of(file) : NULL;
    if (stream)
        contend_until(&contest, stream, CLOCK_MONOTONIC, NULL);
    return stream;
}

void stream_unlock(struct stream *stream)
{
    if (stream && --stream->depth == 0) {
        store_ordered(&stream->owner, NULL);
        contest_wake(stream, ADDRESS_ANY, 1);
    }
}

EXPORT void flockfile(FILE *file)
{
    stream_lock(file);
    REAL(flockfile)(file);
    task_pin(1);
}

EXPORT int ftrylockfile(FILE *file)
{
    struct stream *stream = io_parks() ? stream_of(file) : NULL;
    int error = stream ? lock_attempt(stream) : 0;
    if (!error && (error = REAL(ftrylockfile)(file)))
        stream_unlock(stream);
    if (!error)
        task_pin(1);
    return error;
}

EXPORT void funlockfile(FILE *file)
{
    struct stream *stream = stream_of(file);
    task_pin(-1);
    REAL(funlockfile)(file);
    if (stream && stream->depth && load_relaxed(&stream->owner) == routine_peek())
        stream_unlock(stream);
}

static ssize_t cookie_read(void *cookie, char *bytes, size_t size)
{
    bool parks = io_parks();
    void *entered = parks ? callback_enter() : NULL;
    ssize_t result = read(((struct stream *)cookie)->fd, bytes, size);
    if (parks)
        callback_leave(entered);
    return result;
}

size_t write_whole(int fd, const char *bytes, size_t size)
{
    size_t done = 0;
    for (ssize_t written; done < size && (written = write(fd, bytes + done, size - done)) >= 0;)
        done += written;
    return done;
}

static ssize_t cookie_write(void *cookie, const char *bytes, size_t size)
{
    bool parks = io_parks();
    void *entered = parks ? callback_enter() : NULL;
    size_t done = write_whole(((struct stream *)cookie)->fd, bytes, size);
    if (parks)
        callback_leave(entered);
    return (ssize_t)done;
}

static int cookie_seek(void *cookie, off_t *offset, int whence)
{
    return (*offset = lseek(((struct stream *)cookie)->fd, *offset, whence)) < 0 ? -1 : 0;
}

static int cookie_close(void *cookie)
{
    struct stream *stream = cookie, *expected = stream;
    int fd = stream->fd;
    compare_swap(&fd_find(fd)->stream, &expected, NULL);
    free(stream);
    return close(fd);
}

static FILE *stream_open(int fd, const char *mode, pid_t shell)
{
    static const cookie_io_functions_t functions = {cookie_read, cookie_write, cookie_seek,
                                                    cookie_close};
    struct fd_entry *entry = fd_entry_of(fd);
    struct stream *stream = entry ? malloc(sizeof *stream) : NULL;
    FILE *file = stream ? fopencookie(stream, mode, functions) : NULL;
    if (!file) {
        free(stream);
        errno = ENOMEM;
        return NULL;
    }
    *stream = (struct stream){.file = file, .fd = fd, .shell = shell};
    file->_fileno = fd; /* for fileno */
    store_release(&entry->stream, stream);
    return file;
}

EXPORT FILE *fdopen(int fd, const char *mode)
{
    struct fd_entry *entry = describe(fd);
    if (!entry || load_relaxed(&entry->kind) >= KIND_FILE)
        return REAL(fdopen)(fd, mode);
    int access = (int)sys(fcntl, fd, F_GETFL) & O_ACCMODE;
    int wanted = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    if (!*mode || !strchr("rwa", *mode) || (access != O_RDWR && access != wanted)) {
        errno = EINVAL;
        return NULL;
    }
    return stream_open(fd, wanted == O_RDWR ? "r+" : wanted == O_RDONLY ? "r" : "w", 0);
}

EXPORT int fclose(FILE *file)
{
    struct stream *stream = stream_of(file);
    if (!stream) {
        /* libc closes the descriptor unseen. */
        if (file->_fileno >= 0)
            io_note_closing(file->_fileno);
        return REAL(fclose)(file);
    }
    pid_t shell = stream->shell;
    stream_lock(file);
    int result = REAL(fclose)(file);
    int status = shell ? shell_wait(shell) : 0;
    return status ? status : result;
}

EXPORT FILE *freopen(const char *path, const char *mode, FILE *file)
{
    /* libc would crash on a cookie stream. */
    if (stream_of(file)) {
        errno = ENOTSUP;
        return NULL;
    }
    io_note_closing(file->_fileno);
    return REAL(freopen)(path, mode, file);
}
HOOK_ALIAS(freopen64, freopen);

EXPORT FILE *popen(const char *command, const char *mode)
{
    bool reading = strchr(mode, 'r');
    if (!io_parks() || reading == (strchr(mode, 'w') != NULL) || mode[strspn(mode, "rwe")]) {
        io_before_exec();
        return REAL(popen)(command, mode);
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return NULL;
    FILE *file = stream_open(ends[!reading], reading ? "r" : "w", 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = !file ? ENOMEM
                      : posix_spawn_file_actions_adddup2(&actions, ends[reading],
                                                         reading ? STDOUT_FILENO : STDIN_FILENO);
    pid_t shell;
    if (!error)
        error = shell_spawn(&shell, command, &actions, NULL);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[reading]);
    if (!error) {
        stream_of(file)->shell = shell;
        return file;
    }
    (void)(file ? fclose(file) : close(ends[!reading]));
    errno = error;
    return NULL;
}

EXPORT int pclose(FILE *file)
{
    if (stream_of(file))
        return fclose(file);
    io_note_closing(file->_fileno);
    return REAL(pclose)(file);
}
