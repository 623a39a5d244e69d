/* A FILE reaches the kernel through a table of functions inside libc, past every hook. So the first
 * coroutine to use stdio on a descriptor that can block puts our read and write into that table.
 * The FILE stays an ordinary one. */
#include "hook/stream.h"

#include "fd/describe.h"
#include "hook/callback.h"
#include "hook/claim.h"
#include "hook/hook.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdio_ext.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#pragma GCC visibility push(default)
extern void *_IO_file_jumps[], *_IO_wfile_jumps[];
ssize_t _IO_file_read(FILE *file, void *bytes, ssize_t size);
ssize_t _IO_file_write(FILE *file, const void *bytes, ssize_t size);
#pragma GCC visibility pop

enum { TABLE_SLOTS = 21 };

static bool stream_can_block(FILE *file)
{
    struct fd_entry *entry = describe(file->_fileno);
    return entry ? kind_of(entry) < KIND_FILE : describe_starved(file->_fileno);
}

size_t write_whole(int fd, const char *bytes, size_t size)
{
    size_t done = 0;
    for (ssize_t written; done < size && (written = write(fd, bytes + done, size - done)) >= 0;)
        done += written;
    return done;
}

/* Writes some bytes, in such a way that none of them has gone for as long as the call is parked. */
static ssize_t write_piece(int fd, const char *bytes, size_t size)
{
    struct fd_entry *entry = describe(fd);
    enum kind kind = kind_of(entry);
    if (kind != KIND_TCP && kind != KIND_STREAM)
        return write(fd, bytes, kind == KIND_PIPE ? min_of(size, PIPE_BUF) : size);
    int saved_errno = errno;
    ssize_t sent = send(fd, bytes, size, MSG_DONTWAIT);
    if (sent >= 0 || errno != EAGAIN)
        return sent;
    errno = saved_errno;
    return write(fd, bytes, 1);
}

/* libc empties the buffer only after the write. Any flush that no hook sees would meanwhile send
 * the same bytes again, so the claim takes them over first. */
static size_t buffer_write(FILE *file, struct claim *claim, const char *bytes, size_t size)
{
    /* A wide stream's bytes may be on the stack, and a helper goes on writing to a terminal. */
    struct fd_entry *entry = describe(file->_fileno);
    bool reachable = bytes == file->_IO_write_base && entry && kind_of(entry) != KIND_TERMINAL;
    __fpurge(file);
    store_relaxed(&claim->flushing, true);
    size_t done = 0;
    for (ssize_t written = 0; written >= 0 && (done += written) < size;) {
        claim->unsent = (struct unsent){reachable ? bytes + done : NULL, size - done};
        written = write_piece(file->_fileno, bytes + done, size - done);
    }
    return done;
}

static ssize_t transfer(FILE *file, enum direction direction, char *bytes, size_t size)
{
    routine_t *co = routine_peek();
    struct claim *claim;
    int error = claim_take(file, &claim);
    if (!error && !cleanup_push(co, claim_drop, file)) {
        claim_drop(co, file);
        error = ENOMEM;
    }
    if (error == ENOMEM) {
        errno = error;
        return direction == IN ? -1 : 0;
    }
    /* A call that no hook saw has come past another's claim. Were it to park, the owner could add
     * to the buffer that it is writing. */
    if (error && direction == OUT)
        return REAL(_IO_file_write)(file, bytes, (ssize_t)size);
    void *entered = callback_enter();
    ssize_t result = direction == IN    ? read(file->_fileno, bytes, size)
                     : __fpending(file) ? (ssize_t)buffer_write(file, claim, bytes, size)
                                        : (ssize_t)write_whole(file->_fileno, bytes, size);
    callback_leave(entered);
    if (!error)
        cleanup_run(co);
    return result;
}

static ssize_t stream_read(FILE *file, void *bytes, ssize_t size)
{
    if (!io_parks() || !stream_can_block(file))
        return REAL(_IO_file_read)(file, bytes, size);
    return transfer(file, IN, bytes, size);
}

static ssize_t stream_write(FILE *file, const void *bytes, ssize_t size)
{
    /* Everything prints to these two, with hooks off too and from inside libc, and would find the
     * buffer half written. */
    if (!io_parks() || file == stdout || file == stderr || !stream_can_block(file))
        return REAL(_IO_file_write)(file, bytes, size);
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

/* Slots are known by what they hold, so a table that is laid out otherwise is left as it is. */
static void table_patch(void **table)
{
    if (!table || !REAL(_IO_file_read) || !REAL(_IO_file_write))
        return;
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

void stream_prepare(FILE *file)
{
    static bool patched;
    if (likely(load_acquire(&patched)) || file == stdout || file == stderr ||
        !stream_can_block(file))
        return;
    /* The tables are looked up at run time, since a program that names a library's data gets a copy
     * of it. */
    table_patch((void **)REAL(_IO_file_jumps));
    table_patch((void **)REAL(_IO_wfile_jumps));
    store_release(&patched, true);
}

static void *table_of(FILE *file)
{
    return *(void **)(file + 1);
}

static bool has_known_table(FILE *file)
{
    return table_of(file) == REAL(_IO_file_jumps) || table_of(file) == REAL(_IO_wfile_jumps);
}

void stream_prepare_own_table(FILE *file)
{
    /* The standard streams show whether a FILE is followed by the address of its table. */
    if (has_known_table(stdin) || has_known_table(stderr))
        table_patch(table_of(file));
}
