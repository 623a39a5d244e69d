/* A program that stops itself for a debugger, with a coroutine in every state. */
#include "scenario.h"

static int ends[2];
static co_mutex_t *mutex;

/* Its array gives it a frame pointer, which is an address on the stack. */
FRAME void innermost(int tag, size_t size)
{
    char buffer[size];
    if (tag == 1)
        REQUIRE(read(ends[0], buffer, size) < 0);
    else if (tag == 2)
        co_mutex_lock(mutex, CO_FOREVER);
    else
        co_yield_ct();
    escape(buffer + tag);
}

/* Its array makes it realign the stack as well. */
FRAME void between(int tag)
{
    char aligned[64] __attribute__((aligned(64))), buffer[tag * 100];
    volatile int marker = tag * 111;
    escape(aligned), escape(buffer);
    innermost(tag, (size_t)marker);
    escape(buffer + marker);
}

FRAME void *outermost(void *tag)
{
    between((int)(intptr_t)tag);
    escape(NULL);
    return NULL;
}

FRAME void *stop_here(void *unused)
{
    REQUIRE(!co_set_name("stopper") && !co_dump(STDERR_FILENO));
    abort();
    return unused;
}

FRAME void *resume_stopper(void *unused)
{
    spawn("unstarted", outermost, NULL);
    escape(start(stop_here, NULL));
    return unused;
}

FRAME void *spin_elsewhere(void *ready)
{
    REQUIRE(!co_set_name("elsewhere") && !co_sem_post(ready));
    co_disable_hook_sys();
    while (escape(ready))
        pause();
    return NULL;
}

SCENARIO(stuck)
{
    co_workers_t *group;
    co_sem_t *ready = co_sem_alloc(0);
    REQUIRE(!co_workers_create(&group, 1));
    REQUIRE(!co_workers_spawn(group, NULL, NULL, spin_elsewhere, ready));
    REQUIRE(!pipe(ends) && (mutex = co_mutex_alloc()) && !co_mutex_lock(mutex, 0));
    spawn("reader", outermost, (void *)1);
    spawn("locker", outermost, (void *)2);
    stacks.name = "yielder";
    start(outermost, (void *)3);
    stacks.name = "finished";
    start(escape, NULL);
    REQUIRE(!co_sem_wait(ready, CO_FOREVER));
    join(spawn("resumer", resume_stopper, NULL));
}
