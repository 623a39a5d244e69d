/* A treap: a search tree by address, and a heap by a hash of the address. */
#include "launcher/thread/ranges.h"

#include <stdint.h>

static uint64_t priority(const struct range *range)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t hash = (uintptr_t)range->base * golden_ratio;
    return (hash ^ hash >> 32) * golden_ratio;
}

static struct range **branch_towards(struct range *parent, const struct range *range)
{
    return range->base < parent->base ? &parent->below : &parent->above;
}

void ranges_insert(struct ranges *set, struct range *range)
{
    set->runs += 1 - ranges_neighbours(set, range);
    struct range **at = &set->root, **below = &range->below, **above = &range->above;
    while (*at && priority(*at) > priority(range))
        at = branch_towards(*at, range);
    for (struct range *rest = *at; rest; rest = *branch_towards(rest, range)) {
        if (rest->base < range->base) {
            *below = rest;
            below = &rest->above;
        } else {
            *above = rest;
            above = &rest->below;
        }
    }
    *below = *above = NULL;
    *at = range;
}

void ranges_remove(struct ranges *set, struct range *range)
{
    struct range **at = &set->root, *below = range->below, *above = range->above;
    while (*at != range)
        at = branch_towards(*at, range);
    while (below && above) {
        if (priority(below) > priority(above)) {
            *at = below;
            at = &below->above;
            below = below->above;
        } else {
            *at = above;
            at = &above->below;
            above = above->below;
        }
    }
    *at = below ? below : above;
    set->runs -= 1 - ranges_neighbours(set, range);
}

struct range *ranges_find(const struct ranges *set, const char *base, const char *end)
{
    struct range *found = NULL;
    for (struct range *at = set->root; at; at = at->end > base ? at->below : at->above)
        if (at->end > base && at->base < end)
            found = at;
    return base < end ? found : NULL;
}

struct range *ranges_at(const struct ranges *set, const char *address)
{
    return ranges_find(set, address, address + 1);
}

int ranges_neighbours(const struct ranges *set, const struct range *range)
{
    return !!ranges_at(set, range->base - 1) + !!ranges_at(set, range->end);
}
