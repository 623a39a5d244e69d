/* Create, resume, yield, reset and release. */
#include "support.h"

static void *note_three_steps(void *first)
{
    note((int)AS_NUMBER(first));
    co_yield_ct();
    note((int)AS_NUMBER(first) + 1);
    co_yield(co_self());
    note((int)AS_NUMBER(first) + 2);
    return NULL;
}

STACK_TEST(a_coroutine_runs_only_when_resumed)
{
    stCoRoutine_t *letters = create(STACKS, note_three_steps, AS_POINTER('a'));
    stCoRoutine_t *digits = create(STACKS, note_three_steps, AS_POINTER('1'));
    run_loop();
    EXPECT_NOTES("");
    for (int step = 0; step < 3; step++) {
        co_resume(letters);
        co_resume(digits);
    }
    EXPECT_NOTES("a1b2c3");
    EXPECT_EQ(info_of(letters).state, CO_DONE);
}

static stCoRoutine_t *seen_self;

static void *see_self(void *unused)
{
    seen_self = co_self();
    EXPECT(!co_task_self() || runner_uses_threads());
    return unused;
}

TEST(self_is_the_running_coroutine_or_the_thread)
{
    stCoRoutine_t *thread = co_self();
    EXPECT(thread);
    stCoRoutine_t *co = start(NULL, see_self, NULL);
    EXPECT(seen_self == co && co != thread && co_self() == thread);
    on_thread(see_self, NULL);
    EXPECT(seen_self && seen_self != thread);
}

static const stCoRoutineAttr_t *nested_attr;
static int unwound;

static void *nest(void *levels_left)
{
    volatile intptr_t mine = AS_NUMBER(levels_left);
    stCoRoutine_t *self = co_self();
    stCoRoutine_t *inner = mine ? start(nested_attr, nest, AS_POINTER(mine - 1)) : NULL;
    EXPECT(co_self() == self);
    EXPECT_EQ(mine, unwound++);
    co_release(inner);
    return yield_once(NULL);
}

STACK_TEST(resumes_nest_deeply_and_yields_unwind_in_order)
{
    int depth = scaled(10000);
    nested_attr = STACKS;
    start(STACKS, nest, AS_POINTER(depth));
    EXPECT_EQ(unwound, depth + 1);
}

static void *note_around_sleep(void *unused)
{
    note('s');
    EXPECT_OK(co_sleep(CO_MSEC(1)));
    note('w');
    return unused;
}

static void *resume_a_sleeper(void *attr)
{
    start(attr, note_around_sleep, NULL);
    note('r');
    return NULL;
}

STACK_TEST(parking_returns_to_the_resumer)
{
    start(STACKS, resume_a_sleeper, (void *)STACKS);
    EXPECT_NOTES("sr");
    run_loop();
    EXPECT_NOTES("w");
}

STACK_TEST(reset_starts_over_from_any_point)
{
    stCoRoutine_t *co = create(STACKS, note_three_steps, AS_POINTER('a'));
    for (int steps = 0; steps <= 4; steps++) {
        for (int step = 0; step < steps && step < 3; step++)
            co_resume(co);
        co_reset(co);
        EXPECT_EQ(info_of(co).state, CO_SUSPENDED);
    }
    EXPECT_NOTES("aababcabc");
}

static void *expect_fresh_then_change(void *unused)
{
    co_time_t deadline;
    EXPECT(!co_is_enable_sys_hook());
    co_enable_hook_sys();
    EXPECT(!co_shield(true));
    EXPECT_OK(co_set_deadline(co_now() + HOUR, &deadline));
    EXPECT_EQ(deadline, CO_FOREVER);
    note('f');
    return yield_once(unused);
}

TEST(neither_reset_nor_reuse_keeps_hooks_shield_or_deadline)
{
    stCoRoutine_t *co = start(NULL, expect_fresh_then_change, NULL);
    co_reset(co);
    co_resume(co);
    co_release(co);
    start(NULL, expect_fresh_then_change, NULL);
    EXPECT_NOTES("fff");
}

static void *note_around_sched_yield(void *unused)
{
    note('y');
    co_sched_yield();
    note('!');
    return unused;
}

STACK_TEST(a_coroutine_released_while_runnable_never_runs)
{
    stCoRoutine_t *yielder = start(STACKS, note_around_sched_yield, NULL);
    EXPECT_EQ(info_of(yielder).state, CO_RUNNABLE);
    co_release(yielder);
    run_loop();
    EXPECT_NOTES("y");
}

static void *toggle_hooks(void *unused)
{
    co_enable_hook_sys();
    co_yield_ct();
    EXPECT(co_is_enable_sys_hook());
    co_disable_hook_sys();
    EXPECT(!co_is_enable_sys_hook());
    note('t');
    return unused;
}

TEST(the_hook_switch_is_per_coroutine)
{
    co_enable_hook_sys();
    EXPECT(!co_is_enable_sys_hook());
    stCoRoutine_t *co = start(NULL, toggle_hooks, NULL);
    EXPECT(!co_is_enable_sys_hook());
    start(NULL, expect_fresh_then_change, NULL);
    co_disable_hook_sys();
    co_resume(co);
    EXPECT_NOTES("ft");
}
