/* In this hierarchical timer wheel, adding and removing cost the same for any number of timers and
 * any deadline. Timers of one tick expire in the order that they were added, and never early. A
 * zeroed wheel is empty. */
#ifndef BASE_WHEEL_H
#define BASE_WHEEL_H

#include "base/list.h"

enum {
    WHEEL_TICK_BITS = 13, /* A tick is 8 microseconds. */
    WHEEL_SLOT_BITS = 8,
    WHEEL_LEVELS = 7, /* These are enough for 63 bits of nanoseconds. */
    WHEEL_SLOTS = WHEEL_LEVELS << WHEEL_SLOT_BITS,
};

struct timer {
    struct link link;
    uint64_t tick : 52, slot : 12;
    void *owner;
};

struct wheel {
    uint64_t now;
    uint32_t used_words; /* This says which words of `used` are not 0. */
    uint64_t used[WHEEL_SLOTS / 64];
    struct wheel_slot {
        struct list timers;
        /* This is a lower bound, so that an idle loop need not wake to move timers. */
        uint64_t earliest;
    } slots[WHEEL_SLOTS];
};

void wheel_add(struct wheel *wheel, struct timer *timer, int64_t deadline);
void wheel_remove(struct wheel *wheel, struct timer *timer);

/* No timer expires before this. NEVER if there is none. */
int64_t wheel_next(const struct wheel *wheel);

/* Removes and returns a timer that has expired by `now`, or NULL. */
struct timer *wheel_pop(struct wheel *wheel, int64_t now);

#endif
