/* The stage whose actors are pthreads: the specification. */
#include "test/differential/support/actors.h"

#include <pthread.h>
#include <stdlib.h>

static actor_t start(void *(*fn)(void *), void *arg)
{
    pthread_t thread;
    EXPECT_OK(pthread_create(&thread, NULL, fn, arg));
    return thread;
}

static void join(actor_t actor)
{
    EXPECT_OK(pthread_join(actor, NULL));
}

/* On the main thread, so that no thread is left with another signal mask than the lead's. */
static void lead(void *(*fn)(void *), void *arg)
{
    fn(arg);
}

__attribute__((constructor(101))) static void add_stage(void)
{
    static stage_t threads = {"threads", false, start, join, lead, true};
    const char *preload = getenv("LD_PRELOAD");
    threads.one_thread = preload && strstr(preload, "libcorun-preload");
    stage_add(&threads);
}
