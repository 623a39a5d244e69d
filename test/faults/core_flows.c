/* Flows through coroutines, tasks and workers. */
#include "sweep.h"

static pthread_key_t key;
static int values_alive;

static void drop_value(void *unused)
{
    (void)unused;
    values_alive--;
}

static void *count_steps(void *steps)
{
    volatile char frame[600] = {7};
    values_alive += PASSED(co_setspecific_owned(key, steps, drop_value));
    ++*(int *)steps;
    co_yield_ct();
    *(int *)steps += frame[0] == 7;
    PASSED(co_sleep(HOUR));
    return NULL;
}

FLOW(coroutines_are_created_resumed_reset_and_released)
{
    stCoRoutine_t *crowd[3];
    int steps[COUNT_OF(crowd)] = {0}, count = 0;
    stCoRoutineAttr_t attr = flow_stacks;
    attr.name = "counter";
    EXPECT_OK(pthread_key_create(&key, NULL));
    for (; count < COUNT_OF(crowd); count++, attr.stack_size += 64 * KIB)
        if (!PASSED(co_create(&crowd[count], &attr, count_steps, &steps[count])))
            break;
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < count; i++) {
            if (round == 2)
                co_reset(crowd[i]);
            co_resume(crowd[i]);
            EXPECT_EQ(steps[i], round + 1);
        }
    }
    while (count--)
        co_release(crowd[count]);
    EXPECT_EQ(values_alive, 0);
}

static void *sleep_until_cancelled(void *unused)
{
    ENDED_BY(co_sleep(HOUR), ECANCELED);
    return unused;
}

static void *sleep_past_deadline(void *unused)
{
    if (PASSED(co_set_deadline(co_now() + CO_USEC(50), NULL)))
        ENDED_BY(co_sleep(HOUR), ETIMEDOUT);
    return unused;
}

static void *wake(void *token)
{
    co_wake((co_token_t)token);
    return NULL;
}

static void *be_woken_by_a_child(void *unused)
{
    co_token_t token = co_token();
    co_task_t child = try_spawn(wake, AS_POINTER(token));
    if (child)
        PASSED(co_suspend(token, CO_FOREVER));
    finish(child);
    return unused;
}

static void *cancel(void *task)
{
    while (task && !PASSED(co_cancel((co_task_t)task)))
        continue;
    return NULL;
}

FLOW(tasks_wait_and_are_cancelled_joined_or_left_behind)
{
    co_task_t near = try_spawn(sleep_until_cancelled, NULL);
    co_task_t far = try_spawn(sleep_until_cancelled, NULL);
    PASSED(co_spawn(NULL, &flow_stacks, sleep_until_cancelled, NULL));
    finish(try_spawn(sleep_past_deadline, NULL));
    finish(try_spawn(be_woken_by_a_child, NULL));
    stop(near);
    on_thread(cancel, AS_POINTER(far));
    finish(far);
}

/* Returns its number of leaves. */
static void *tree(void *depth)
{
    co_task_t children[2];
    int count = 0;
    intptr_t leaves = !depth;
    for (int i = 0; depth && i < COUNT_OF(children); i++)
        count += PASSED(co_spawn(&children[count], &(stCoRoutineAttr_t){.flags = CO_MOVABLE}, tree,
                                 AS_POINTER(AS_NUMBER(depth) - 1)));
    co_sched_yield();
    while (count--)
        leaves += join(children[count]);
    return AS_POINTER(leaves);
}

FLOW(workers_start_share_a_tree_and_end)
{
    co_workers_t *workers;
    if (!PASSED(co_workers_create(&workers, 2)))
        return;
    stCoRoutineAttr_t pinned = flow_stacks;
    pinned.flags = CO_PINNED;
    co_task_t sleeper, root;
    if (!PASSED(co_workers_spawn(workers, &sleeper, &pinned, sleep_until_cancelled, NULL)))
        sleeper = 0;
    if (PASSED(co_workers_spawn(workers, &root, NULL, tree, AS_POINTER(2))))
        COMPLETE(join(root) == 4);
    stop(sleeper);
    EXPECT_OK(co_workers_destroy(workers));
}
