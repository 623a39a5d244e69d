/* Programs with one bug each. It strikes in `culprit`, below `middle` and `entry`, after other
 * coroutines have had their turn on the stack. */
#include "scenario.h"

enum bug { HEAP_OVERFLOW, STACK_OVERFLOW, AFTER_FREE, AFTER_RETURN, UNINITIALISED, LEAK, RUNAWAY };

static volatile size_t size = 24;

FRAME char *dead_local(void)
{
    char local[24];
    return escape(local);
}

// NOLINTBEGIN(clang-analyzer-*): the bugs are the point
FRAME void culprit(enum bug bug)
{
    char local[24];
    /* This comes first, because ASan prints no trace for an overflow inside its own malloc. */
    if (bug == RUNAWAY)
        culprit(bug);
    char *volatile block = malloc(size);
    volatile char *target = bug == AFTER_RETURN ? dead_local() : escape(local);
    if (bug == AFTER_FREE)
        free(block);
    co_sched_yield();
    if (bug == HEAP_OVERFLOW || bug == AFTER_FREE)
        target = block;
    if (bug != UNINITIALISED)
        target[bug == HEAP_OVERFLOW || bug == STACK_OVERFLOW ? size : 0] = 1;
    else if (*target == 1)
        escape(NULL);
    if (bug != AFTER_FREE && bug != LEAK)
        free(block);
}

FRAME void middle(enum bug bug)
{
    culprit(bug);
    escape(NULL);
}

FRAME void *entry(void *bug)
{
    middle((enum bug)(intptr_t)bug);
    escape(NULL);
    return NULL;
}

#define BUG(name, bug)                                                                             \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        spawn("buggy", entry, (void *)bug);                                                        \
        spawn(NULL, churn, (void *)4);                                                             \
        co_eventloop(co_get_epoll_ct(), NULL, NULL);                                               \
    }

BUG(heap_overflow, HEAP_OVERFLOW)
BUG(stack_buffer_overflow, STACK_OVERFLOW)
BUG(use_after_free, AFTER_FREE)
BUG(use_after_return, AFTER_RETURN)
BUG(uninitialised_local, UNINITIALISED)
BUG(leak, LEAK)
BUG(runaway_recursion, RUNAWAY)

/* The library's own memory must not keep the lost blocks of these within reach. */

SCENARIO(leak_by_release)
{
    stCoRoutine_t *co = start(entry, (void *)LEAK);
    start(churn, (void *)1);
    co_release(co);
}

FRAME void *make_block(void *unused)
{
    (void)unused;
    return escape(malloc(size));
}

/* Dead frames on the thread's own stack could hide the leak, with or without coroutines. */
FRAME void scrub(void)
{
    size_t length = size << 9;
    memset(escape(__builtin_alloca(length)), 0, length);
    escape(NULL);
}

static void *lose_argument(void *unused)
{
    co_release(start(escape, make_block(NULL)));
    return unused;
}

static void *lose_result(void *unused)
{
    join(spawn(NULL, make_block, NULL));
    return unused;
}

static void *lose_element(void *unused)
{
    co_chan_t *chan = co_chan_alloc(sizeof(void *), 1);
    REQUIRE(!co_chan_send(chan, &(void *){make_block(NULL)}, 0) && !co_chan_free(chan));
    return unused;
}

#define LOSS(name, how)                                                                            \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        join(spawn(NULL, how, NULL));                                                              \
        join(spawn(NULL, churn, (void *)4));                                                       \
        scrub();                                                                                   \
    }

LOSS(leak_of_an_argument, lose_argument)
LOSS(leak_of_a_result, lose_result)
LOSS(leak_in_a_freed_channel, lose_element)
// NOLINTEND(clang-analyzer-*)
