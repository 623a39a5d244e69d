/* A thread with an id can be the maker of a scope. */
#include "test/threads/support.h"

static co_chan_t *makers;

static void *make_scope(void *workers)
{
    co_task_t self = co_task_self();
    co_scope_t *scope = co_scope_alloc(workers, 0);
    EXPECT_OK(co_scope_spawn(scope, NULL, sleep_usec, AS_POINTER(HOUR / 1000), CO_FOREVER));
    EXPECT_OK(co_chan_send(makers, &self, CO_FOREVER));
    co_shield(true);
    void *result;
    EXPECT_OK(co_scope_next(scope, &result, CO_FOREVER));
    EXPECT_OK(co_scope_free(scope));
    return result;
}

TEST_LOOP(a_scope_is_cancelled_with_the_thread_that_made_it, 2)
{
    makers = co_chan_alloc(sizeof(co_task_t), 1);
    pthread_t thread = start_thread(make_scope, _i ? start_workers(2) : NULL);
    co_task_t maker;
    EXPECT_OK(co_chan_recv(makers, &maker, CO_FOREVER));
    EXPECT_OK(co_cancel(maker));
    EXPECT_EQ(join_thread(thread), ECANCELED);
}
