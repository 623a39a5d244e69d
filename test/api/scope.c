/* Scopes: groups of tasks that are waited for and cancelled together. */
#include "support.h"

#include <stdatomic.h>
#include <sys/wait.h>

static atomic_int begun, ended;
static co_workers_t *workers;
static co_scope_t *scope;

static co_scope_t *new_scope(co_workers_t *where, unsigned limit)
{
    co_scope_t *made = co_scope_alloc(where, limit);
    EXPECT(made);
    return made;
}

static void add(co_scope_t *to, const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, intptr_t arg)
{
    EXPECT_OK(co_scope_spawn(to, attr, fn, AS_POINTER(arg), CO_FOREVER));
}

static intptr_t next(co_scope_t *of)
{
    void *result;
    EXPECT_OK(co_scope_next(of, &result, CO_FOREVER));
    return AS_NUMBER(result);
}

static void await_count(atomic_int *count, int target)
{
    while (*count < target)
        co_sleep(CO_USEC(200));
}

/* It takes a while to leave, so that whoever does not wait for it is found out. */
static void *linger(void *unused)
{
    (void)unused;
    begun++;
    int error = co_sleep(HOUR);
    co_shield(true);
    co_sleep(CO_MSEC(2));
    ended++;
    return AS_POINTER(error);
}

static void *take_turns(void *turns)
{
    for (int i = 0; i < AS_NUMBER(turns); i++)
        co_sched_yield();
    return turns;
}

STACK_TEST(a_scope_gives_results_in_the_order_of_their_ends)
{
    scope = new_scope(NULL, 0);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 100; i++)
            add(scope, STACKS, take_turns, (99 - i) / 2);
        EXPECT_EQ(co_scope_next(scope, NULL, 0), ETIMEDOUT);
        for (int i = 0; i < 90; i++)
            EXPECT_EQ(next(scope), i / 2);
        EXPECT_OK(co_scope_wait(scope, CO_FOREVER));
        EXPECT_EQ(co_scope_next(scope, NULL, CO_FOREVER), ESRCH);
    }
    EXPECT_OK(co_scope_free(scope));
}

static void *stay_within_limit(void *limit)
{
    int now = ++begun;
    EXPECT_LE(now - ended, AS_NUMBER(limit));
    co_sleep(CO_USEC(50));
    ended++;
    return NULL;
}

static void *add_fifty(void *unused)
{
    for (int i = 0; i < 50; i++)
        add(scope, NULL, stay_within_limit, 3);
    return unused;
}

TEST_LOOP(a_scope_bounds_its_tasks, 2)
{
    scope = new_scope(_i ? start_workers(2) : NULL, 3);
    co_task_t rivals[] = {spawn(NULL, add_fifty, NULL), spawn(NULL, add_fifty, NULL)};
    join_all(rivals, 2);
    EXPECT_OK(co_scope_wait(scope, CO_FOREVER));
    EXPECT_EQ(ended, 100);
    for (int i = 0; i < 3; i++)
        add(scope, NULL, linger, 0);
    EXPECT_EQ(co_scope_spawn(scope, NULL, linger, NULL, CO_MSEC(1)), ETIMEDOUT);
    EXPECT_OK(co_scope_free(scope));
    EXPECT_EQ(ended, 103);
}

static void *misuse_own_scope(void *unused)
{
    EXPECT_EQ(co_scope_wait(scope, CO_FOREVER), EDEADLK);
    EXPECT_EQ(co_scope_next(scope, NULL, CO_FOREVER), EDEADLK);
    EXPECT_EQ(co_scope_free(scope), EPERM);
    EXPECT_EQ(co_detach(co_task_self()), EINVAL);
    return unused;
}

TEST_LOOP(a_scope_refuses_misuse_and_stays_as_it_was, 2)
{
    scope = new_scope(_i ? start_workers(1) : NULL, 1);
    EXPECT(co_scope_free(NULL) == EINVAL && co_scope_cancel(NULL) == EINVAL);
    EXPECT(co_scope_wait(NULL, 0) == EINVAL && co_scope_next(NULL, NULL, 0) == EINVAL);
    EXPECT_EQ(co_scope_spawn(NULL, NULL, linger, NULL, 0), EINVAL);
    EXPECT_EQ(co_scope_spawn(scope, NULL, NULL, NULL, 0), EINVAL);
    stCoRoutineAttr_t bad = {.stack_size = -1};
    EXPECT_EQ(co_scope_spawn(scope, &bad, linger, NULL, 0), EINVAL);
    EXPECT_EQ(co_scope_next(scope, NULL, 0), ESRCH);
    EXPECT_OK(co_scope_spawn(scope, NULL, misuse_own_scope, NULL, 0));
    EXPECT_OK(co_scope_wait(scope, CO_FOREVER));
    EXPECT_OK(co_scope_cancel(scope));
    EXPECT_EQ(co_scope_spawn(scope, NULL, linger, NULL, 0), ECANCELED);
    EXPECT_OK(co_scope_free(scope));
}

/* Only the last link heeds a cancellation, so it cannot travel by one link's freeing its scope. */
static void *chain(void *length)
{
    if (!length)
        return linger(NULL);
    co_scope_t *own = new_scope(workers, 0);
    add(own, &(stCoRoutineAttr_t){.stack_size = SANITIZED ? 0 : 32 * KIB}, chain,
        AS_NUMBER(length) - 1);
    co_shield(true);
    intptr_t result = next(own);
    EXPECT_OK(co_scope_free(own));
    return AS_POINTER(result);
}

static void *cancel_task(void *task)
{
    return AS_POINTER(co_cancel(*(co_task_t *)task));
}

TEST_LOOP(a_cancellation_goes_down_a_deep_tree_of_scopes, 2)
{
    workers = _i ? start_workers(2) : NULL;
    co_task_t root = spawn(NULL, chain, AS_POINTER(scaled(5000)));
    await_count(&begun, 1);
    EXPECT_OK(join(spawn(&(stCoRoutineAttr_t){.stack_size = 16 * KIB}, cancel_task, &root)));
    EXPECT_EQ(join(root), ECANCELED);
}

TEST_LOOP(a_deadline_goes_down_a_tree_of_scopes, 2)
{
    workers = _i ? start_workers(2) : NULL;
    scope = new_scope(workers, 0);
    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(5), NULL));
    add(scope, NULL, chain, 5);
    EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));
    EXPECT_EQ(next(scope), ETIMEDOUT);
    EXPECT_OK(co_scope_free(scope));
}

static void *clean_up_in_a_scope(void *unused)
{
    EXPECT_OK(co_set_deadline(0, NULL));
    EXPECT_EQ(co_scope_spawn(new_scope(NULL, 0), NULL, linger, NULL, 0), ECANCELED);
    co_shield(true);
    co_scope_t *own = new_scope(NULL, 0);
    add(own, NULL, sleep_usec, 100);
    EXPECT_OK(co_cancel(co_task_self()));
    EXPECT_OK(next(own));
    return unused;
}

TEST(a_scope_made_behind_the_shield_inherits_nothing)
{
    co_task_t task = spawn(NULL, clean_up_in_a_scope, NULL);
    EXPECT_OK(co_cancel(task));
    join(task);
}

static void *leave_two_scopes(void *waits)
{
    for (int i = 0; i < 2; i++)
        add(scope = new_scope(workers, 0), NULL, linger, 0);
    if (waits)
        co_scope_wait(scope, CO_FOREVER);
    return NULL;
}

STACK_TEST(a_maker_that_returns_ends_its_scopes_first)
{
    join(spawn(STACKS, leave_two_scopes, NULL));
    EXPECT_EQ(ended, 2);
    stCoRoutine_t *co = start(STACKS, leave_two_scopes, NULL);
    run_loop();
    EXPECT(ended == 4 && info_of(co).state == CO_DONE);
    co_release(co);
}

static void *check_makers_local(void *local)
{
    linger(NULL);
    EXPECT(SANITIZED || !strcmp(local, "intact")); /* A sanitizer keeps locals off the stack. */
    return NULL;
}

static void *lend_a_local(void *unused)
{
    char local[] = "intact";
    add(new_scope(NULL, 0), NULL, check_makers_local, AS_NUMBER(local));
    leave_two_scopes(local);
    return unused;
}

static void *scribble(void *unused)
{
    volatile char bytes[4096];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = 'x';
    return unused;
}

TEST_LOOP(the_scopes_of_a_released_maker_are_cancelled_and_keep_its_stack, 2)
{
    stCoRoutine_t *co = start(NULL, lend_a_local, NULL);
    settle();
    (_i ? co_reset : co_release)(co);
    co_release(start(NULL, scribble, NULL));
    run_loop();
    EXPECT_EQ(ended, 3);
    if (_i) {
        co_resume(co);
        co_release(co);
        run_loop();
        EXPECT_EQ(ended, 6);
    }
}

static void *end_thread_with_makers(void *outer)
{
    add(outer, NULL, leave_two_scopes, 1);
    settle();
    return leave_two_scopes(NULL);
}

TEST(the_scopes_of_a_thread_that_ends_are_cancelled)
{
    workers = start_workers(2);
    co_scope_t *outer = new_scope(NULL, 0);
    on_thread(end_thread_with_makers, outer);
    EXPECT_EQ(co_scope_wait(outer, CO_FOREVER), EOWNERDEAD);
    EXPECT_LE(2, ended);
    EXPECT_OK(co_scope_free(outer));
    EXPECT_OK(co_workers_destroy(workers));
    EXPECT_EQ(ended, 4);
}

static void *fork_with_a_scope(void *unused)
{
    scope = new_scope(workers, 0);
    add(scope, NULL, chain, 2);
    await_count(&begun, 1);
    pid_t child = fork();
    if (!child) {
        bool told = co_scope_next(scope, NULL, CO_FOREVER) == EOWNERDEAD;
        int error = co_scope_spawn(scope, NULL, return_arg, NULL, 0);
        _exit(!(told && error == (workers ? EOWNERDEAD : 0) && !co_scope_free(scope)));
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    return unused;
}

NATIVE_TEST_LOOP(a_scope_does_not_wait_for_tasks_that_a_fork_left_behind, 2)
{
    workers = _i ? start_workers(2) : NULL;
    join(spawn(NULL, fork_with_a_scope, NULL));
    EXPECT_EQ(ended, 1);
}

NATIVE_TEST(scopes_do_not_grow_or_leak)
{
    scope = new_scope(NULL, 8);
    long before = process_status("VmRSS");
    for (int i = 0; i < 200000; i++)
        add(scope, NULL, return_arg, 0);
    for (int i = 0; i < 20000; i++) {
        co_scope_t *brief = new_scope(NULL, 0);
        add(brief, NULL, return_arg, i);
        EXPECT_OK(co_scope_free(brief));
    }
    EXPECT_LE(process_status("VmRSS"), before + 2 * KIB);
}
