#include "sync/object.h"

#include "base/pool.h"

/* An object that was freed while it still had waiters whose wait had ended for another reason.
 * Their own threads take them out, and may not be in their loops for a long time. */
struct remains {
    struct remains *next;
    struct waitq *object;
    struct list *more;
    size_t size;
};

static struct remains *all_remains;

enum occupancy { EMPTY, EMPTYING, AWAITED };

static enum occupancy occupancy_of(struct waitq *object, struct list *more)
{
    spin_t *held = waitq_lock(env_peek(), object);
    bool awaited = waitq_peek(&object->waiters, NULL) || (more && waitq_peek(more, NULL));
    bool empty = !object->waiters.first && !(more && more->first);
    spin_drop(held);
    return awaited ? AWAITED : empty ? EMPTY : EMPTYING;
}

static void remains_keep(struct remains *remains)
{
    struct remains *newest = load_relaxed(&all_remains);
    do
        remains->next = newest;
    while (!compare_swap(&all_remains, &newest, remains));
}

static void remains_sweep(void)
{
    for (struct remains *at = exchange(&all_remains, NULL), *next; at; at = next) {
        next = at->next;
        if (occupancy_of(at->object, at->more) == EMPTY) {
            pool_free(at->object, at->size);
            pool_free(at, sizeof *at);
        } else {
            remains_keep(at);
        }
    }
}

void *object_new(size_t size)
{
    void *object = pool_zalloc(size);
    if (!object)
        errno = ENOMEM;
    return object;
}

int object_free(void *object, size_t size, struct list *more)
{
    if (!object)
        return EINVAL;
    if (unlikely(load_relaxed(&all_remains)))
        remains_sweep();
    enum occupancy occupancy = occupancy_of(object, more);
    if (occupancy == EMPTY)
        pool_free(object, size);
    struct remains *remains = occupancy == EMPTYING ? pool_alloc(sizeof *remains) : NULL;
    if (remains) {
        *remains = (struct remains){NULL, object, more, size};
        remains_keep(remains);
    }
    return occupancy == EMPTY || remains ? 0 : EBUSY;
}
