#include "hook/stream_lock.h"

#include "hook/claim.h"
#include "hook/contend.h"
#include "hook/owner.h"
#include "hook/stream.h"

#include <stdio_ext.h>
#include <sys/single_threaded.h>

/* This is the FILE of the call that this thread last entered and has not left. A printf conversion
 * that the program has registered may print to it again. */
static THREAD_LOCAL FILE *entered;

static int claim_test(void *file)
{
    routine_t *owner = claim_status(file).owner;
    return owner && owner != routine_peek() ? EBUSY : 0;
}

int stream_try_lock(void *file)
{
    if (claim_test(file) || REAL(ftrylockfile)(file))
        return EBUSY;
    task_pin(1);
    return 0;
}

/* Only the end of a claim is sure to pass a hook. */
static bool stream_needs_polling(void *file)
{
    return !claim_status(file).owner;
}

static bool stream_may_be_held(void *file)
{
    return file == entered || claim_status(file).owner == routine_peek();
}

static const struct lock_ops unclaimed_ops = {.what = "stdio",
                                              .attempt = claim_test,
                                              .needs_polling = stream_needs_polling,
                                              .may_be_held = stream_may_be_held};
static const struct lock_ops stream_ops = {.what = "stdio",
                                           .attempt = stream_try_lock,
                                           .needs_polling = stream_needs_polling,
                                           .may_be_held = stream_may_be_held};

enum stream_hold stream_enter(FILE *file)
{
    if (!io_parks() || stream_descriptor(file) < 0)
        return STREAM_NOT_ENTERED;
    /* perror and the %m conversion print errno. */
    int saved_errno = errno;
    stream_prepare(file);
    bool locks =
        !__libc_single_threaded && __fsetlocking(file, FSETLOCKING_QUERY) == FSETLOCKING_INTERNAL;
    if (locks)
        lock_acquire(&stream_ops, file);
    else
        lock_acquire(&unclaimed_ops, file);
    entered = file;
    errno = saved_errno;
    return locks ? STREAM_LOCKED : STREAM_ENTERED;
}

void stream_leave(FILE *file, enum stream_hold hold)
{
    if (hold == STREAM_NOT_ENTERED)
        return;
    entered = NULL;
    if (hold == STREAM_LOCKED) {
        REAL(funlockfile)(file);
        task_pin(-1);
        lock_wake(file, 1);
    }
}

void stream_lock(FILE *file)
{
    if (io_parks() && stream_descriptor(file) >= 0) {
        stream_prepare(file);
        lock_acquire(&stream_ops, file);
    } else {
        REAL(flockfile)(file);
        task_pin(1);
    }
}

static void claim_locked(FILE *file)
{
    if (io_parks() && stream_descriptor(file) >= 0)
        claim_take(file, NULL);
}

EXPORT void flockfile(FILE *file)
{
    stream_lock(file);
    claim_locked(file);
}

EXPORT int ftrylockfile(FILE *file)
{
    if (lock_try_is_refused(&stream_ops, file) || stream_try_lock(file))
        return EBUSY;
    claim_locked(file);
    return 0;
}

EXPORT void funlockfile(FILE *file)
{
    claim_drop(routine_peek(), file);
    stream_leave(file, STREAM_LOCKED);
}
