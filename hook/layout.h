/* This is what the hooks know about the insides of libc's locks. Users update libc under a built
 * program, so each fact is learnt or checked at start-up, on objects of our own. Every reader has a
 * way to go on if that has failed, or has not happened yet. */
#ifndef HOOK_LAYOUT_H
#define HOOK_LAYOUT_H

#include "base/compiler.h"

/* These are the bits in which an object records that it was made with some attribute. */
struct layout_flag {
    uint8_t offset;
    uint8_t mask; /* 0 if they were not found */
    uint8_t value;
};

/* libc's barrier counts the calls that have arrived, that may leave, and that have left. */
struct __attribute__((may_alias)) libc_barrier {
    uint32_t arrived, released, count, sharing, departed;
};

extern INTERNAL struct layout {
    struct layout_flag cond_shared, cond_monotonic, semaphore_shared;
    struct layout_flag rwlock_shared, rwlock_prefers_writers;
    /* These bits of a mutex's __kind are known not to tie it to the thread that locked it. */
    int mutex_plain_bits;
    /* A mutex's __owner is the thread id, and only an adaptive mutex uses __spins and __elision. */
    bool mutex_takes_tag;
    /* An rwlock does not use __pad2. */
    bool rwlock_takes_tag;
    /* A barrier is a struct libc_barrier. */
    bool barrier_is_known;
    /* A pthread_once_t has this value once its function has returned. It is -1 until that is known.
     */
    int once_done;
} layout;

static inline NO_TSAN bool layout_flag_is_set(struct layout_flag flag, const void *object,
                                              bool if_unknown)
{
    const uint8_t *byte = (const uint8_t *)object + flag.offset;
    return flag.mask ? (load_relaxed(byte) & flag.mask) == flag.value : if_unknown;
}

#endif
