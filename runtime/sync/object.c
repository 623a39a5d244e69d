#include "sync/object.h"

#include "base/pool.h"

/* A zombie is an object that was freed while its queues still had waiters whose wait had ended for
 * another reason. Only their own threads take them out, which may be much later. */
struct zombie {
    struct zombie *next;
    struct waitq *object;
    struct list *more;
    size_t size;
};

/* No lock guards this list: a thread pushes one zombie, or takes them all, atomically. */
static struct zombie *zombies;

/* An object is EMPTYING if all the waiters in its queues have been claimed. */
enum occupancy { EMPTY, EMPTYING, AWAITED };

static enum occupancy occupancy_of(struct waitq *object, struct list *more)
{
    spin_t *held = waitq_lock(env_peek(), object);
    bool awaited = waitq_peek(&object->waiters, NULL) || (more && waitq_peek(more, NULL));
    bool empty = !object->waiters.first && !(more && more->first);
    spin_drop(held);
    return awaited ? AWAITED : empty ? EMPTY : EMPTYING;
}

static void zombie_keep(struct zombie *zombie)
{
    struct zombie *newest = load_relaxed(&zombies);
    do
        zombie->next = newest;
    while (!compare_swap(&zombies, &newest, zombie));
}

static void zombie_sweep(void)
{
    for (struct zombie *at = exchange(&zombies, NULL), *next; at; at = next) {
        next = at->next;
        if (occupancy_of(at->object, at->more) == EMPTY) {
            pool_free(at->object, at->size);
            pool_free(at, sizeof *at);
        } else {
            zombie_keep(at);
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
    if (unlikely(load_relaxed(&zombies)))
        zombie_sweep();
    enum occupancy occupancy = occupancy_of(object, more);
    if (occupancy == EMPTY)
        pool_free(object, size);
    struct zombie *zombie = occupancy == EMPTYING ? pool_alloc(sizeof *zombie) : NULL;
    if (zombie) {
        *zombie = (struct zombie){NULL, object, more, size};
        zombie_keep(zombie);
    }
    return occupancy == EMPTY || zombie ? 0 : EBUSY;
}
