/* A coroutine's chain of clean-ups has room for two, and takes deeper ones from the pool. No public
 * call is sure to go that deep, so these tests push their own. */
#include "core/wait.h"
#include "test/api/support.h"
#include "test/faults/inject.h"

static void note_cleanup(routine_t *co, void *letter)
{
    (void)co;
    note((int)AS_NUMBER(letter));
}

static void push_each(const char *letters)
{
    for (; *letters; letters++)
        EXPECT(cleanup_push(co_self(), note_cleanup, AS_POINTER(*letters)));
}

static void *push_pop_and_park(void *unused)
{
    push_each("abcde");
    cleanup_pop(co_self());
    for (int i = 0; i < 3; i++)
        cleanup_run(co_self());
    push_each("fgh");
    EXPECT_EQ(AS_NUMBER(cleanup_find(co_self(), note_cleanup)), 'h');
    co_sleep(HOUR);
    return unused;
}

STACK_TEST(deep_cleanups_run_innermost_first_and_leak_nothing)
{
    const stCoRoutineAttr_t *attr = STACKS;
    co_release(start(attr, return_arg, NULL));
    long before = bytes_held();
    stCoRoutine_t *co = start(attr, push_pop_and_park, NULL);
    EXPECT_NOTES("dcb");
    co_release(co);
    EXPECT_NOTES("hgfa");
    EXPECT_EQ(bytes_held(), before);
}

static void *push_without_memory(void *unused)
{
    push_each("a");
    inject_faults(FAULT_ALLOCATION, 0, 1);
    push_each("b");
    EXPECT(!cleanup_push(co_self(), note_cleanup, AS_POINTER('x')));
    push_each("c");
    co_yield_ct();
    return unused;
}

STACK_TEST(a_third_cleanup_that_gets_no_memory_leaves_the_chain_whole)
{
    co_release(start(STACKS, push_without_memory, NULL));
    EXPECT_NOTES("cba");
}
