/* A set of address ranges that do not overlap. The caller supplies the memory and the lock. */
#ifndef LAUNCHER_THREAD_RANGES_H
#define LAUNCHER_THREAD_RANGES_H

#include <stddef.h>

struct range {
    char *base, *end;
    struct range *below, *above;
};

/* It starts zeroed. */
struct ranges {
    struct range *root;
    size_t runs; /* Ranges that adjoin count as one run. */
};

void ranges_insert(struct ranges *set, struct range *range);
void ranges_remove(struct ranges *set, struct range *range);

/* Returns the lowest range that has bytes between `base` and `end`, or NULL. */
struct range *ranges_find(const struct ranges *set, const char *base, const char *end);

/* Returns the range that holds the byte at `address`, or NULL. */
struct range *ranges_at(const struct ranges *set, const char *address);

/* Returns how many ranges adjoin this one: 0, 1 or 2. */
int ranges_neighbours(const struct ranges *set, const struct range *range);

#endif
