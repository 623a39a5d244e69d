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
    size_t runs; /* ranges that adjoin are one run */
};

void ranges_insert(struct ranges *set, struct range *range);
void ranges_remove(struct ranges *set, struct range *range);

/* The lowest range that has bytes between `base` and `end`, or NULL. */
struct range *ranges_find(const struct ranges *set, const char *base, const char *end);

/* The range that holds the byte at `address`, or NULL. */
struct range *ranges_at(const struct ranges *set, const char *address);

/* How many ranges adjoin this one: 0, 1 or 2. */
int ranges_neighbours(const struct ranges *set, const struct range *range);

#endif
