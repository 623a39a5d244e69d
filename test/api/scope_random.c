/* Seeded random trees of scopes, with limits, cancellations, deadlines and workers. */
#include "support.h"

#include <stdatomic.h>

enum { DEPTH = 4, CHILDREN = 6 };

struct node {
    uint64_t seed;
    int depth;
    bool is_bounded;   /* It has inherited a deadline. */
    atomic_int *above; /* This counts the parent's children that have yet to end. */
};

static co_workers_t *workers;
static atomic_long spawned, ended;

static void *grow(void *arg);

/* Returns how many it has spawned. */
static int spawn_children(co_scope_t *scope, struct node *self, struct node *children,
                          atomic_int *unended, bool is_bounded)
{
    int count = 0;
    for (unsigned tries = random_below(&self->seed, CHILDREN + 1); tries; tries--) {
        children[count] = (struct node){random_below(&self->seed, 1U << 30) + 1, self->depth + 1,
                                        is_bounded, unended};
        stCoRoutineAttr_t attr = {.flags = random_below(&self->seed, 2) ? CO_MOVABLE : 0};
        ++*unended;
        int error = co_scope_spawn(scope, &attr, grow, &children[count], CO_USEC(300));
        EXPECT(!error || error == ECANCELED || error == ETIMEDOUT);
        *unended -= !!error;
        spawned += !error;
        count += !error;
    }
    return count;
}

static void expect_each_result_once(co_scope_t *scope, const struct node *children, int count)
{
    bool was_up = co_shield(true);
    unsigned seen = 0;
    for (void *result; count; count--) {
        EXPECT_OK(co_scope_next(scope, &result, CO_FOREVER));
        unsigned bit = 1U << ((struct node *)result - children);
        EXPECT(bit < 1U << CHILDREN && !(seen & bit));
        seen |= bit;
    }
    EXPECT_EQ(co_scope_next(scope, NULL, CO_FOREVER), ESRCH);
    co_shield(was_up);
}

static void branch(struct node *self)
{
    uint64_t *seed = &self->seed;
    bool is_bounded = self->is_bounded;
    if (!random_below(seed, 3)) {
        EXPECT_OK(co_set_deadline(co_now() + CO_USEC(random_below(seed, 1000)), NULL));
        is_bounded = true;
    }
    co_workers_t *where = random_below(seed, 2) ? workers : NULL;
    co_scope_t *scope = co_scope_alloc(where, random_below(seed, 4));
    EXPECT(scope);
    struct node children[CHILDREN];
    atomic_int unended = 0;
    int count = spawn_children(scope, self, children, &unended, is_bounded);
    unsigned ending = random_below(seed, 4);
    if (random_below(seed, 2))
        co_sleep(CO_USEC(random_below(seed, 300)));
    if (ending == 0)
        EXPECT_OK(co_scope_cancel(scope));
    if (ending == 1)
        EXPECT_OK(co_cancel(co_task_self()));
    /* The children may sleep for an hour, so this hangs if one of them has not been told. */
    if (ending < 2 || (ending == 2 && is_bounded))
        expect_each_result_once(scope, children, count);
    else if (!co_scope_wait(scope, CO_USEC(200)))
        EXPECT_EQ(unended, 0);
    EXPECT_OK(co_scope_free(scope));
    EXPECT_EQ(unended, 0);
}

static void *grow(void *arg)
{
    struct node *self = arg;
    if (self->depth < DEPTH && random_below(&self->seed, 4))
        branch(self);
    else
        co_sleep(self->depth && random_below(&self->seed, 2) ? HOUR : CO_USEC(20));
    ended++;
    --*self->above;
    return self;
}

TEST_LOOP(random_trees_of_scopes_lose_nothing, 4)
{
    workers = _i ? start_workers(_i) : NULL;
    uint64_t seed = _i + 1;
    for (int round = 0; round < scaled(40); round++) {
        struct node roots[8];
        co_task_t tasks[COUNT_OF(roots)];
        atomic_int unended = COUNT_OF(roots);
        for (int i = 0; i < COUNT_OF(roots); i++, spawned++) {
            roots[i] = (struct node){random_below(&seed, 1U << 30) + 1, 0, false, &unended};
            tasks[i] = spawn(NULL, grow, &roots[i]);
        }
        co_sleep(CO_USEC(random_below(&seed, 500)));
        EXPECT_OK(co_cancel(tasks[0]));
        for (int i = 0; i < COUNT_OF(roots); i++)
            EXPECT_EQ(join(tasks[i]), &roots[i]);
        EXPECT_EQ(ended, spawned);
    }
    if (workers)
        EXPECT_OK(co_workers_destroy(workers));
    co_loop_stats_t stats = loop_stats();
    EXPECT_EQ(stats.runnable + stats.blocked, 0);
}
