/* A timer's level is the highest byte in which its tick differs from the wheel's `now`, and its
 * slot is that byte. So the first slot in use, counting through the levels, holds the earliest. */
#include "base/wheel.h"

#include "base/clock.h"

enum { LEVEL_SLOTS = 1 << WHEEL_SLOT_BITS };

static void timer_place(struct wheel *wheel, struct timer *timer)
{
    uint64_t tick = timer->tick;
    unsigned level = (63 - __builtin_clzl((tick ^ wheel->now) | 1)) / WHEEL_SLOT_BITS;
    unsigned index = level * LEVEL_SLOTS + (tick >> level * WHEEL_SLOT_BITS) % LEVEL_SLOTS;
    struct wheel_slot *slot = &wheel->slots[index];
    if (!slot->timers.first || tick < slot->earliest)
        slot->earliest = tick;
    list_push(&slot->timers, &timer->link);
    timer->slot = index;
    wheel->used[index / 64] |= (uint64_t)1 << index % 64;
    wheel->used_words |= 1U << index / 64;
}

static void slot_mark_empty(struct wheel *wheel, unsigned index)
{
    if (!(wheel->used[index / 64] &= ~((uint64_t)1 << index % 64)))
        wheel->used_words &= ~(1U << index / 64);
}

static unsigned first_used(const struct wheel *wheel)
{
    unsigned word = __builtin_ctz(wheel->used_words);
    return word * 64 + __builtin_ctzl(wheel->used[word]);
}

void wheel_add(struct wheel *wheel, struct timer *timer, int64_t deadline)
{
    uint64_t tick = round_up(deadline, 1 << WHEEL_TICK_BITS) >> WHEEL_TICK_BITS;
    timer->tick = max_of(tick, wheel->now);
    timer_place(wheel, timer);
}

void wheel_remove(struct wheel *wheel, struct timer *timer)
{
    struct list *timers = &wheel->slots[timer->slot].timers;
    list_remove(timers, &timer->link);
    if (!timers->first)
        slot_mark_empty(wheel, timer->slot);
}

int64_t wheel_next(const struct wheel *wheel)
{
    if (!wheel->used_words)
        return NEVER;
    uint64_t next = wheel->slots[first_used(wheel)].earliest << WHEEL_TICK_BITS;
    return min_of(next, (uint64_t)NEVER);
}

struct timer *wheel_pop(struct wheel *wheel, int64_t now)
{
    uint64_t tick = now >> WHEEL_TICK_BITS;
    while (wheel->used_words) {
        unsigned index = first_used(wheel);
        struct wheel_slot *slot = &wheel->slots[index];
        if (slot->earliest > tick) {
            /* Follow the clock, but stay short of this slot, whose timers have not moved down. */
            unsigned shift = index / LEVEL_SLOTS * WHEEL_SLOT_BITS;
            uint64_t before_slot = (slot->earliest >> shift << shift) - 1;
            wheel->now = max_of(wheel->now, min_of(tick, before_slot));
            return NULL;
        }
        wheel->now = slot->earliest;
        if (index < LEVEL_SLOTS) {
            struct timer *timer = container_of(slot->timers.first, struct timer, link);
            wheel_remove(wheel, timer);
            return timer;
        }
        struct list timers = slot->timers;
        slot->timers.first = NULL;
        slot_mark_empty(wheel, index);
        list_for_each(link, &timers)
            timer_place(wheel, container_of(link, struct timer, link));
    }
    wheel->now = tick;
    return NULL;
}
