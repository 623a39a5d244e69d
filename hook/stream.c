/* A FILE reaches the kernel through a table of functions inside libc, past every hook. So the first
 * coroutine to use stdio on a descriptor that can block puts our read and write into that table.
 * The FILE stays an ordinary one. */
#include "hook/stream.h"

#include "base/pool.h"
#include "hook/callback.h"
#include "hook/contend.h"
#include "io/describe.h"
#include "io/helper.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC visibility push(default)
extern void *_IO_file_jumps[], *_IO_wfile_jumps[];
ssize_t _IO_file_read(FILE *file, void *bytes, ssize_t size);
ssize_t _IO_file_write(FILE *file, const void *bytes, ssize_t size);
#pragma GCC visibility pop

enum { TABLE_SLOTS = 21 };

/* A coroutine's claim on a FILE. Its descriptor's entry has the list, and the lock. */
struct stream {
    struct stream *next;
    FILE *file;
    routine_t *owner;
    unsigned depth;
};

/* Takes (+1), drops (-1) or only tests (0) the caller's claim. EBUSY if it is another's. */
static int claim_change_for(routine_t *self, FILE *file, int change)
{
    struct fd_entry *entry = change > 0 ? fd_entry_of(file->_fileno) : fd_find(file->_fileno);
    if (!entry || (change <= 0 && !load_ordered(&entry->streams)))
        return change > 0 && file->_fileno >= 0 ? ENOMEM : 0;
    spin_t *held = fd_lock(env_peek(), entry);
    struct stream **at = &entry->streams;
    while (*at && (*at)->file != file)
        at = &(*at)->next;
    struct stream *stream = *at;
    if (!stream && change > 0 && (stream = pool_alloc(sizeof *stream))) {
        *stream = (struct stream){.file = file, .owner = self};
        store_relaxed(at, stream);
    }
    bool busy = stream && stream->owner != self;
    bool ended = stream && !busy && (stream->depth += change) == 0;
    if (ended)
        store_ordered(at, stream->next);
    spin_drop(held);
    if (ended) {
        pool_free(stream, sizeof *stream);
        contest_wake(file, ADDRESS_ANY, INT32_MAX);
    }
    return busy ? EBUSY : change > 0 && !stream ? ENOMEM : 0;
}

static int claim_change(FILE *file, int change)
{
    return claim_change_for(routine_peek(), file, change);
}

static void claim_abandon(routine_t *co, void *file)
{
    claim_change_for(co, file, -1);
}

static int claim_test(void *file)
{
    return claim_change(file, 0);
}

static int claim_take(void *file)
{
    return claim_change(file, 1);
}

static bool can_block(FILE *file)
{
    struct fd_entry *entry = describe(file->_fileno);
    return entry ? load_relaxed(&entry->kind) < KIND_FILE : describe_starved(file->_fileno);
}

size_t write_whole(int fd, const char *bytes, size_t size)
{
    size_t done = 0;
    for (ssize_t written; done < size && (written = write(fd, bytes + done, size - done)) >= 0;)
        done += written;
    return done;
}

static ssize_t transfer(FILE *file, enum direction direction, char *bytes, size_t size)
{
    routine_t *co = routine_peek();
    int error = claim_take(file);
    if (!error && !cleanup_push(co, claim_abandon, file)) {
        claim_abandon(co, file);
        error = ENOMEM;
    }
    if (error == ENOMEM) {
        errno = error;
        return direction == IN ? -1 : 0;
    }
    void *entered = callback_enter();
    ssize_t result = direction == IN ? read(file->_fileno, bytes, size)
                                     : (ssize_t)write_whole(file->_fileno, bytes, size);
    callback_leave(entered);
    if (!error)
        cleanup_run(co);
    return result;
}

static ssize_t stream_read(FILE *file, void *bytes, ssize_t size)
{
    if (!io_parks() || !can_block(file))
        return _IO_file_read(file, bytes, size);
    return transfer(file, IN, bytes, size);
}

static ssize_t stream_write(FILE *file, const void *bytes, ssize_t size)
{
    /* Everything prints to these two, with hooks off too and from inside libc, and would find the
     * buffer half written. */
    if (!io_parks() || file == stdout || file == stderr || !can_block(file))
        return _IO_file_write(file, bytes, size);
    ssize_t written = transfer(file, OUT, (char *)bytes, size);
    if (written < size)
        file->_flags |= _IO_ERR_SEEN;
    return written;
}

static void slot_set(void **slot, void *function)
{
    void *page = (void *)((uintptr_t)slot & -sys_page_size());
    /* Adding 0 through the kernel shows whether it is writable. */
    bool sealed = sys(futex, slot, FUTEX_WAKE_OP_PRIVATE, 0, 0, slot,
                      FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) < 0;
    if (sealed && sys(mprotect, page, sys_page_size(), PROT_READ | PROT_WRITE))
        return;
    store_relaxed(slot, function);
    if (sealed)
        sys(mprotect, page, sys_page_size(), PROT_READ);
}

static void table_patch(void **table)
{
    static spin_t lock;
    spin_take(&lock);
    for (void **slot = table; slot < table + TABLE_SLOTS; slot++) {
        if (*slot == (void *)REAL(_IO_file_read))
            slot_set(slot, (void *)stream_read);
        else if (*slot == (void *)REAL(_IO_file_write))
            slot_set(slot, (void *)stream_write);
    }
    spin_drop(&lock);
}

static void tables_patch(FILE *file)
{
    static bool patched;
    if (likely(load_acquire(&patched)) || file == stdout || file == stderr || !can_block(file))
        return;
    /* Looked up, since a program that names a library's data gets a copy of it. */
    table_patch(*REAL(_IO_file_jumps));
    table_patch(*REAL(_IO_wfile_jumps));
    store_release(&patched, true);
}

static const struct contest turn = {"stdio", claim_test, NULL, ADDRESS_ANY, false};
static const struct contest hold = {"stdio", claim_take, NULL, ADDRESS_ANY, false};

void stream_await(FILE *file)
{
    if (!file || file->_fileno < 0)
        return;
    tables_patch(file);
    contend_until(&turn, file, CLOCK_MONOTONIC, NULL);
}

EXPORT void flockfile(FILE *file)
{
    if (io_parks()) {
        tables_patch(file);
        contend_until(&hold, file, CLOCK_MONOTONIC, NULL);
    }
    REAL(flockfile)(file);
    task_pin(1);
}

EXPORT int ftrylockfile(FILE *file)
{
    int error = io_parks() ? claim_take(file) : 0;
    if (!error && (error = REAL(ftrylockfile)(file)))
        claim_change(file, -1);
    if (!error)
        task_pin(1);
    return error;
}

EXPORT void funlockfile(FILE *file)
{
    task_pin(-1);
    REAL(funlockfile)(file);
    claim_change(file, -1);
}

EXPORT FILE *fdopen(int fd, const char *mode)
{
    FILE *file = REAL(fdopen)(fd, mode);
    if (file)
        tables_patch(file);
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
    if (file->_fileno < 0)
        return 0;
    int error = 0;
    if (io_parks() && can_block(file)) {
        stream_await(file);
        if (__fpending(file) && REAL(fflush)(file))
            error = errno;
    }
    io_note_closing(file->_fileno);
    return error;
}

EXPORT int fclose(FILE *file)
{
    int error = stream_closing(file);
    int result = REAL(fclose)(file);
    return error ? (int)sys_to_libc(-error) : result;
}

EXPORT FILE *freopen(const char *path, const char *mode, FILE *file)
{
    stream_closing(file);
    return REAL(freopen)(path, mode, file);
}
HOOK_ALIAS(freopen64, freopen);

EXPORT FILE *popen(const char *command, const char *mode)
{
    io_before_exec();
    FILE *file = REAL(popen)(command, mode);
    if (file) {
        io_note_new(file->_fileno);
        table_patch(*(void ***)(file + 1)); /* these have a table of their own */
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
    self->file = NULL;
}

EXPORT int pclose(FILE *file)
{
    stream_closing(file);
    struct pclose_job *job = io_parks() ? wait_scratch(routine_peek(), sizeof *job) : NULL;
    if (!job)
        return REAL(pclose)(file);
    *job = (struct pclose_job){{.lane = LANE_ENDLESS, .run = pclose_run}, .file = file};
    bool shielded = co_shield(true);
    job_run(&job->job, "child", NULL);
    co_shield(shielded);
    if (job->file)
        return REAL(pclose)(file);
    return job->result < 0 ? (int)sys_to_libc(-job->error) : job->result;
}
