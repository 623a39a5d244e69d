/* An object or a thread goes away while a coroutine still depends on it. */
#include "test/api/support.h"

#include <stdatomic.h>

static void *take_unit(void *sem)
{
    EXPECT_OK(co_sem_wait(sem, CO_FOREVER));
    return NULL;
}

TEST_LOOP(a_freed_semaphore_outlasts_the_waiter_that_it_has_granted_a_unit, 2)
{
    co_sem_t *sem = co_sem_alloc(0);
    stCoRoutine_t *waiter = start(NULL, take_unit, sem);
    EXPECT_EQ(co_sem_free(sem), EBUSY);
    EXPECT_OK(co_sem_post(sem));
    EXPECT_OK(co_sem_free(sem));
    co_sem_t *next = co_sem_alloc(0);
    if (_i)
        run_loop();
    co_release(waiter);
    EXPECT_EQ(co_sem_wait(next, 0), ETIMEDOUT);
    /* The pool hands out the block that was freed last. */
    EXPECT(co_sem_alloc(0) == sem);
}

static stCoCond_t *cond;

static void *wait_on_cond(void *mutex)
{
    EXPECT_OK(co_mutex_lock(mutex, 0));
    EXPECT_OK(co_cond_wait(cond, mutex, CO_FOREVER));
    EXPECT_OK(co_mutex_unlock(mutex));
    return NULL;
}

TEST_LOOP(a_mutex_is_busy_while_a_cond_waiter_has_yet_to_take_it_back, 2)
{
    co_mutex_t *mutex = co_mutex_alloc();
    EXPECT(cond = co_cond_alloc());
    stCoRoutine_t *waiter = start(NULL, wait_on_cond, mutex);
    EXPECT_EQ(co_mutex_free(mutex), EBUSY);
    EXPECT_OK(co_cond_signal(cond));
    EXPECT_EQ(co_mutex_free(mutex), EBUSY);
    if (_i)
        run_loop();
    co_release(waiter);
    EXPECT_OK(co_mutex_free(mutex));
}

static atomic_int thread_starts, handlers_run;

static void count_start(int number, void *unused)
{
    (void)number, (void)unused;
    thread_starts++;
}

static void count_handler(void *unused)
{
    (void)unused;
    handlers_run++;
}

static void *end_the_thread(void *unborn)
{
    *(co_task_t *)unborn = spawn(NULL, sleep_usec, AS_POINTER(100));
    pthread_cleanup_push(count_handler, NULL);
    pthread_exit(NULL);
    pthread_cleanup_pop(0);
}

/* The sanitizers lose track of a thread that ends on a coroutine's stack. */
TEST_LOOP_IF(!SANITIZED, "a build without a sanitizer", a_worker_outlives_pthread_exit_in_its_task,
             2)
{
    co_workers_t *workers;
    EXPECT_OK(co_workers_create_with(&workers, 1, count_start, NULL));
    co_task_t movable = spawn_in(workers, CO_MOVABLE, 0, wait_for_cancel, NULL);
    for (int round = 1; round <= 3; round++) {
        co_task_t unborn, tied = spawn_in(workers, CO_PINNED, 0, wait_for_cancel, NULL);
        join(spawn_in(workers, CO_PINNED, 0, return_arg, NULL));
        EXPECT_EQ(co_join(spawn_in(workers, _i ? CO_MOVABLE : 0, 0, end_the_thread, &unborn), NULL),
                  EOWNERDEAD);
        EXPECT_EQ(co_join(tied, NULL), EOWNERDEAD);
        EXPECT_OK(join(unborn));
        EXPECT_EQ(handlers_run, round);
        EXPECT_EQ(thread_starts, round + 1);
    }
    EXPECT_OK(co_cancel(movable));
    join(movable);
    EXPECT_OK(co_workers_destroy(workers));
}

static void *exit_now(void *unused)
{
    pthread_exit(unused);
}

static void *drive_a_loop_that_exits(void *unused)
{
    spawn(&(stCoRoutineAttr_t){.flags = CO_PINNED}, exit_now, NULL);
    run_loop();
    return unused;
}

TEST_LOOP_IF(!SANITIZED, "a build without a sanitizer",
             pthread_exit_ends_the_movable_task_that_runs_the_loop, 1)
{
    co_workers_t *workers = start_workers(1);
    co_task_t driver = spawn_in(workers, CO_MOVABLE, 0, drive_a_loop_that_exits, NULL);
    EXPECT_EQ(co_join(driver, NULL), EOWNERDEAD);
    EXPECT_OK(co_workers_destroy(workers));
}

static void wait_for_an_exit_twice(int number, void *unused)
{
    count_start(number, unused);
    if (thread_starts <= 2)
        join(spawn(NULL, exit_now, NULL));
}

TEST_LOOP_IF(!SANITIZED, "a build without a sanitizer",
             a_worker_outlives_pthread_exit_while_its_start_function_waits, 1)
{
    co_workers_t *workers;
    EXPECT_OK(co_workers_create_with(&workers, 1, wait_for_an_exit_twice, NULL));
    EXPECT_EQ(thread_starts, 3);
    EXPECT_OK(join(spawn_in(workers, 0, 0, sleep_usec, AS_POINTER(100))));
    EXPECT_OK(co_workers_destroy(workers));
}

static void *yield_then_return(void *self)
{
    *(stCoRoutine_t **)self = co_self();
    co_yield_ct();
    return AS_POINTER(5);
}

static void *resume_then_exit(void *other)
{
    co_resume(other);
    pthread_exit(NULL);
}

TEST_LOOP_IF(!SANITIZED, "a build without a sanitizer",
             a_task_that_returns_on_a_shared_stack_just_before_pthread_exit_ends_once, 1)
{
    co_workers_t *workers = start_workers(1);
    stCoRoutineAttr_t attr = *stack_kind(true);
    attr.flags = CO_PINNED;
    stCoRoutine_t *co;
    co_task_t task;
    EXPECT_OK(co_workers_spawn(workers, &task, &attr, yield_then_return, &co));
    join(spawn_in(workers, CO_PINNED, 0, return_arg, NULL));
    EXPECT_EQ(co_join(spawn_in(workers, CO_PINNED, 0, resume_then_exit, co), NULL), EOWNERDEAD);
    EXPECT_EQ(join(task), 5);
    EXPECT_OK(co_workers_destroy(workers));
}
