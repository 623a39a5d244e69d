/* Each bucket is a digital search tree: the bits of an address's hash choose the path to its
 * turnstile. Such a tree stays shallow, and never has to be resized or rebalanced. */
#include "hook/turnstile.h"

#include "base/clock.h"
#include "base/pool.h"
#include "sync/address.h"

#include <string.h>

enum { BUCKET_BITS = 8 };

struct turnstile {
    const void *object;
    struct list turns[SIDES];
    struct turnstile *children[2];
};

static struct bucket {
    spin_t lock;
    struct turnstile *root; /* may be read without the lock, as a hint */
} buckets[1 << BUCKET_BITS];

static unsigned generation; /* counts forks */
unsigned turnstile_overdue;

bool turn_is_void(const struct turn *turn)
{
    return turn->generation != generation;
}

static struct bucket *bucket_of(const void *object)
{
    return &buckets[address_hash(object) >> (64 - BUCKET_BITS)];
}

/* Returns where the object's turnstile is linked, or would be. The caller holds the bucket's lock.
 */
static struct turnstile **turnstile_find(struct bucket *bucket, const void *object)
{
    struct turnstile **at = &bucket->root;
    for (uint64_t path = address_hash(object) << BUCKET_BITS; *at && (*at)->object != object;
         path <<= 1)
        at = &(*at)->children[path >> 63];
    return at;
}

/* Any leaf below a node may take its place, since their paths agree that far. The caller holds the
 * bucket's lock. */
static void turnstile_free(struct turnstile **at)
{
    struct turnstile *gone = *at, **leaf_at = at;
    while ((*leaf_at)->children[0] || (*leaf_at)->children[1])
        leaf_at = &(*leaf_at)->children[!(*leaf_at)->children[0]];
    struct turnstile *leaf = *leaf_at;
    store_relaxed(leaf_at, NULL);
    if (leaf != gone) {
        memcpy(leaf->children, gone->children, sizeof leaf->children);
        store_relaxed(at, leaf);
    }
    pool_free(gone, sizeof *gone);
}

static struct turn *first_turn(const struct turnstile *turnstile, enum side side)
{
    struct link *first = turnstile->turns[side].first;
    return first ? container_of(first, struct turn, link) : NULL;
}

struct turn *turnstile_join(const void *object, enum side side)
{
    struct turn *turn = pool_alloc(sizeof *turn);
    if (!turn)
        return NULL;
    *turn = (struct turn){
        .object = object, .since = clock_now(), .side = side, .generation = generation};
    struct bucket *bucket = bucket_of(object);
    spin_take(&bucket->lock);
    struct turnstile **at = turnstile_find(bucket, object), *turnstile = *at;
    if (!turnstile && (turnstile = pool_alloc(sizeof *turnstile))) {
        *turnstile = (struct turnstile){.object = object};
        store_relaxed(at, turnstile);
    }
    if (turnstile) {
        turn->first = !turnstile->turns[side].first;
        list_push(&turnstile->turns[side], &turn->link);
    }
    spin_drop(&bucket->lock);
    if (turnstile)
        return turn;
    pool_free(turn, sizeof *turn);
    return NULL;
}

static void turn_unlink(struct turn *turn)
{
    struct bucket *bucket = bucket_of(turn->object);
    spin_take(&bucket->lock);
    struct turnstile **at = turnstile_find(bucket, turn->object), *turnstile = *at;
    list_remove(&turnstile->turns[turn->side], &turn->link);
    struct turn *next = turn->first ? first_turn(turnstile, turn->side) : NULL;
    if (next)
        store_ordered(&next->first, 1);
    else if (!first_turn(turnstile, SIDE_EXCLUSIVE) && !first_turn(turnstile, SIDE_SHARED))
        turnstile_free(at);
    spin_drop(&bucket->lock);
    if (turn->overdue)
        fetch_add(&turnstile_overdue, -1);
    if (next)
        address_wake(&next->first, ADDRESS_ANY, 1);
}

void turnstile_leave(struct turn *turn)
{
    if (!turn_is_void(turn))
        turn_unlink(turn);
    pool_free(turn, sizeof *turn);
}

void turnstile_mark_overdue(struct turn *turn)
{
    if (turn->overdue || turn_is_void(turn))
        return;
    struct bucket *bucket = bucket_of(turn->object);
    spin_take(&bucket->lock);
    turn->overdue = true;
    spin_drop(&bucket->lock);
    fetch_add(&turnstile_overdue, 1);
}

static bool turn_defers(const struct turn *turn, const struct turn *rival, bool rival_preferred)
{
    if (!rival || rival == turn)
        return false;
    if (!turn || rival->since < turn->since)
        return rival->overdue || rival_preferred;
    return rival_preferred && !turn->overdue;
}

bool turnstile_defers(const void *object, const struct turn *turn, bool writers_first)
{
    struct bucket *bucket = bucket_of(object);
    if (!load_relaxed(&bucket->root))
        return false;
    spin_take(&bucket->lock);
    const struct turnstile *turnstile = *turnstile_find(bucket, object);
    bool defers =
        turnstile && (turn_defers(turn, first_turn(turnstile, SIDE_EXCLUSIVE), writers_first) ||
                      turn_defers(turn, first_turn(turnstile, SIDE_SHARED), false));
    spin_drop(&bucket->lock);
    return defers;
}

/* The trees are not freed, since a thread that was left behind may have been changing one. */
void turnstile_after_fork(void)
{
    memset(buckets, 0, sizeof buckets);
    turnstile_overdue = 0;
    generation++;
    address_wake_marked(WOKEN_BY_FORK);
}
