/* Cancellation. blocking_test.c cancels each kind of wait. */
#include "test/preload/support.h"

static atomic_int stage;
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

/* Clean-up handlers may block, and run innermost first. */
static void advance(void *from)
{
    sleep_ms(1);
    EXPECT(stage++ == (long)from);
}

static void cancel_at_stage_one(thread_fn *function, int last_stage)
{
    pthread_t thread = start(function, NULL);
    AWAIT(stage == 1);
    EXPECT(pthread_cancel(thread) == 0);
    EXPECT(finish(thread) == PTHREAD_CANCELED && stage == last_stage);
}

THREAD(pause_with_handlers)
{
    pthread_cleanup_push(advance, (void *)2);
    pthread_cleanup_push(advance, (void *)1);
    stage = 1;
    pause();
    pthread_cleanup_pop(0);
    pthread_cleanup_pop(0);
    return NULL;
}

TEST(clean_up_handlers_run_in_order)
{
    cancel_at_stage_one(pause_with_handlers, 3);
}

THREAD(sleep_with_cancel_disabled)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    stage = 1;
    EXPECT(usleep(SETTLE_MS * 1000) == 0);
    stage = 2;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    pause();
    return NULL;
}

TEST(a_disabled_cancel_waits_and_interrupts_nothing)
{
    cancel_at_stage_one(sleep_with_cancel_disabled, 2);
}

THREAD(spin_on_testcancel)
{
    for (stage = 1;;)
        pthread_testcancel();
    return NULL;
}

TEST(testcancel_is_a_cancellation_point)
{
    cancel_at_stage_one(spin_on_testcancel, 1);
}

THREAD(spin_without_calls)
{
    pthread_cleanup_push(advance, (void *)1);
    /* NOLINTNEXTLINE(*-thread-canceltype-asynchronous) */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (stage = 1; stage;)
        continue;
    pthread_cleanup_pop(0);
    return NULL;
}

TEST(an_asynchronous_cancel_stops_a_spinning_thread)
{
    cancel_at_stage_one(spin_without_calls, 2);
}

THREAD(lock_mutex)
{
    pthread_setcanceltype((int)(long)arg, NULL);
    stage = 1;
    pthread_mutex_lock(&mutex);
    stage = 2;
    pthread_testcancel();
    return NULL;
}

TEST_LOOP(only_an_asynchronous_cancel_ends_a_wait_for_a_mutex, 2)
{
    long type = _i ? PTHREAD_CANCEL_ASYNCHRONOUS : PTHREAD_CANCEL_DEFERRED;
    pthread_mutex_lock(&mutex);
    pthread_t thread = start(lock_mutex, (void *)type);
    AWAIT(stage == 1);
    sleep_ms(SETTLE_MS);
    pthread_cancel(thread);
    sleep_ms(SETTLE_MS);
    if (type == PTHREAD_CANCEL_DEFERRED)
        pthread_mutex_unlock(&mutex);
    EXPECT(finish(thread) == PTHREAD_CANCELED && stage == (_i ? 1 : 2));
}

static void unlock_mutex(void *arg UNUSED)
{
    EXPECT(pthread_mutex_unlock(&mutex) == 0);
    stage++;
}

THREAD(wait_on_cond)
{
    static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock_mutex, NULL);
    for (stage = 1; stage;)
        pthread_cond_wait(&cond, &mutex);
    pthread_cleanup_pop(0);
    return NULL;
}

TEST(a_cancelled_cond_wait_holds_the_mutex_again)
{
    cancel_at_stage_one(wait_on_cond, 2);
}

THREAD(read_with_cancel_pending)
{
    char byte;
    pthread_cancel(pthread_self());
    return (void *)read(*(int *)arg, &byte, 1);
}

TEST(a_pending_cancel_acts_before_a_read_that_would_not_block)
{
    int ends[2];
    char byte;
    EXPECT(pipe(ends) == 0 && write(ends[1], "x", 1) == 1);
    EXPECT(finish(start(read_with_cancel_pending, ends)) == PTHREAD_CANCELED);
    EXPECT(read(ends[0], &byte, 1) == 1);
}
