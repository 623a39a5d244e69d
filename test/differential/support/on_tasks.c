/* The two stages whose actors are tasks of one thread. */
#include "test/differential/support/on_tasks.h"

#include "test/differential/support/actors.h"

static stCoRoutineAttr_t attr;

const stCoRoutineAttr_t *stage_attr(void)
{
    return &attr;
}

static actor_t start(void *(*fn)(void *), void *arg)
{
    co_task_t task;
    EXPECT_OK(co_spawn(&task, &attr, fn, arg));
    return task;
}

static void join(actor_t actor)
{
    EXPECT_OK(co_join(actor, NULL));
}

static void lead(void *(*fn)(void *), void *arg)
{
    join(start(fn, arg));
}

static void lead_on_shared_stack(void *(*fn)(void *), void *arg)
{
    attr.share_stack = co_alloc_sharestack(1, 0);
    EXPECT(attr.share_stack);
    lead(fn, arg);
    EXPECT_OK(co_free_sharestack(attr.share_stack));
    attr.share_stack = NULL;
}

__attribute__((constructor(102))) static void add_stages(void)
{
    static const stage_t private_stacks = {"private stacks", true, start, join, lead, false};
    static const stage_t shared_stack = {"shared stack",       true, start, join,
                                         lead_on_shared_stack, false};
    stage_add(&private_stacks);
    stage_add(&shared_stack);
}
