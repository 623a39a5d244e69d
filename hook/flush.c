/* These calls flush every FILE. libc holds the lock of its list of FILEs while it waits for each
 * one, which would stop every fopen and fclose, and it takes no heed of claims. So the hooks walk
 * that list themselves, and let go of it before they wait. */
#include "hook/flush.h"

#include "core/handler.h"
#include "hook/claim.h"
#include "hook/contend.h"
#include "hook/stream.h"
#include "hook/stream_lock.h"

#include <stdio_ext.h>

#pragma GCC visibility push(default)
void _IO_list_lock(void);
void _IO_list_unlock(void);
void *_IO_iter_begin(void);
void *_IO_iter_end(void);
void *_IO_iter_next(void *position);
FILE *_IO_iter_file(void *position);
#pragma GCC visibility pop

#define for_each_stream(at)                                                                        \
    for (void *at = _IO_iter_begin(); at != _IO_iter_end(); at = _IO_iter_next(at))

#define BLOCKING_POLL MILLISECOND

typedef bool stream_filter(FILE *file);

static bool is_being_flushed(FILE *file)
{
    return claim_status(file).flushing;
}

static bool has_output(FILE *file)
{
    return __fpending(file) || is_being_flushed(file);
}

static bool has_line_output(FILE *file)
{
    return __flbf(file) && has_output(file);
}

/* While these two are equal, no hook is taking a FILE off libc's list. */
static unsigned closes_begun, closes_ended;

void flush_close_begin(void)
{
    fetch_add(&closes_begun, 1);
}

void flush_close_end(void)
{
    fetch_add(&closes_ended, 1);
}

/* The caller holds the lock of libc's list. */
static bool is_listed(const FILE *file)
{
    for_each_stream(at)
    {
        if (_IO_iter_file(at) == file)
            return true;
    }
    return false;
}

/* Locks a FILE that has output. Returns 0, EBUSY, ENOENT if it has none, or EDEADLK if its claim is
 * on this thread and the caller cannot let the owner run. The caller holds the lock of libc's list.
 */
static int pending_try_lock(FILE *file)
{
    if (stream_try_lock(file))
        return !io_parks() && claim_status(file).on_this_thread ? EDEADLK : EBUSY;
    if (__fpending(file))
        return 0;
    stream_leave(file, STREAM_LOCKED);
    return ENOENT;
}

/* This is pending_try_lock for a FILE that may have been closed. */
static int listed_try_lock(void *file)
{
    _IO_list_lock();
    int result = is_listed(file) ? pending_try_lock(file) : ENOENT;
    _IO_list_unlock();
    return result;
}

static const struct lock_ops listed_ops = {.what = "stdio", .attempt = listed_try_lock};

/* With hooks off, a thread can still park if its loop would have nobody else to run. */
static bool may_park(void)
{
    if (io_parks())
        return true;
    env_t *env = handler_depth ? NULL : env_get();
    return env && env->current == env->main && !env->sched.parked && !env->sched.runnable.first;
}

static int listed_lock(FILE *file)
{
    int result;
    while ((result = listed_try_lock(file)) == EBUSY) {
        if (may_park())
            return lock_contend(&listed_ops, file, CLOCK_MONOTONIC, NULL);
        sys(nanosleep, &(struct timespec){.tv_nsec = BLOCKING_POLL}, NULL);
    }
    return result;
}

/* Flushes one FILE. The caller holds the lock of libc's list, which this releases meanwhile.
 * Returns whether the FILE is still on the list; it searches the list only if a close may have
 * overlapped. */
static bool flush_one(FILE *file, int *result)
{
    int error = pending_try_lock(file);
    if (error && error != EBUSY)
        return true;
    _IO_list_unlock();
    bool locked = !error || !listed_lock(file);
    if (locked)
        *result |= REAL(fflush)(file);
    unsigned closes = load_ordered(&closes_ended);
    if (locked)
        stream_leave(file, STREAM_LOCKED);
    _IO_list_lock();
    return (locked && load_ordered(&closes_begun) == closes) || is_listed(file);
}

/* A FILE with no lock is on the stack of another thread's dprintf, which will flush it. */
static int flush_each(stream_filter *wanted)
{
    int result = 0;
    _IO_list_lock();
    for (void *at = _IO_iter_begin(); at != _IO_iter_end();) {
        FILE *file = _IO_iter_file(at);
        bool listed = !file->_lock || !wanted(file) || flush_one(file, &result);
        at = listed ? _IO_iter_next(at) : _IO_iter_begin();
    }
    _IO_list_unlock();
    return result;
}

static bool libc_can_flush(void)
{
    return !io_parks() && !load_relaxed(&claims_are_used);
}

int flush_all(void)
{
    return libc_can_flush() ? REAL(fflush)(NULL) : flush_each(has_output);
}

EXPORT void _flushlbf(void)
{
    if (libc_can_flush())
        REAL(_flushlbf)();
    else
        flush_each(has_line_output);
}

EXPORT int fcloseall(void)
{
    int result = libc_can_flush() ? 0 : flush_each(has_output);
    return REAL(fcloseall)() | result;
}

/* libc is about to flush for exit, and will not find the bytes that parked writes have taken from
 * their buffers. Those writes must end first; if they cannot, this sends the rest. */
__attribute__((destructor(101))) static void flush_for_exit(void)
{
    if (!load_relaxed(&claims_are_used))
        return;
    flush_each(is_being_flushed);
    if (io_parks())
        return;
    _IO_list_lock();
    for_each_stream(at)
    {
        struct unsent unsent = claim_status(_IO_iter_file(at)).unsent;
        if (unsent.bytes)
            write_whole(_IO_iter_file(at)->_fileno, unsent.bytes, unsent.size);
    }
    _IO_list_unlock();
}
