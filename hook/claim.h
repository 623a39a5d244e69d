/* libc's lock on a FILE admits every coroutine of the thread that holds it. So a coroutine that
 * parks inside a FILE, or locks it with flockfile, also has a claim on it, which the others heed.
 * Only a FILE with a descriptor can be claimed. */
#ifndef HOOK_CLAIM_H
#define HOOK_CLAIM_H

#include "core/routine.h"

#include <stdio.h>

/* This is the part of a FILE's buffer that a parked write has yet to send. */
struct unsent {
    const char *bytes; /* NULL if they are out of other coroutines' reach */
    size_t size;
};

/* The lock of its bucket in claim.c guards a claim. */
struct claim {
    struct claim *next;
    FILE *file;
    routine_t *owner;
    unsigned depth;
    bool flushing;        /* its owner is writing out the buffer */
    struct unsent unsent; /* only the owner's thread uses this */
};

/* Claims nest. Returns 0, ENOMEM, or EBUSY if the claim is another's. */
int claim_take(FILE *file, struct claim **claim);
/* Does nothing unless the claim is the owner's. */
void claim_drop(routine_t *owner, void *file);

struct claim_status {
    routine_t *owner; /* NULL if there is no claim */
    bool flushing;
    bool on_this_thread;
    struct unsent unsent; /* if it is on this thread */
};
struct claim_status claim_status(FILE *file);

/* This is set by the first claim, and is never cleared. */
extern INTERNAL bool claims_are_used;

/* The child of a fork calls this to drop the claims of the coroutines that will not go on there.
 * Without `keep_siblings`, only those on the call stack of `survivor` do. */
void claims_after_fork(const env_t *survivor, bool keep_siblings);

/* Returns the FILE's descriptor, or -1. libc leaves `_fileno` unset in a stream on memory. */
int stream_descriptor(FILE *file);

#endif
