/* Spawn, join, detach and cancel on one thread. */
#include "support.h"

static void *take_turns(void *digit)
{
    for (int turn = '0'; turn < AS_NUMBER(digit); turn++) {
        note_arg(digit);
        co_sched_yield();
    }
    return NULL;
}

STACK_TEST(tasks_take_turns_first_in_first_out)
{
    for (const char *digit = "241"; *digit; digit++)
        EXPECT_OK(co_spawn(NULL, STACKS, take_turns, AS_POINTER(*digit)));
    EXPECT_NOTES("");
    run_loop();
    EXPECT_NOTES("2412444");
}

static void *spawn_and_note(void *unused)
{
    EXPECT_OK(co_spawn(NULL, NULL, note_arg, AS_POINTER('c')));
    note('a');
    return unused;
}

TEST(a_new_task_goes_to_the_back_of_the_queue)
{
    spawn(NULL, spawn_and_note, NULL);
    spawn(NULL, note_arg, AS_POINTER('b'));
    run_loop();
    EXPECT_NOTES("abc");
}

TEST(sched_yield_outside_a_coroutine_runs_a_round)
{
    spawn(NULL, note_arg, AS_POINTER('a'));
    spawn(NULL, wait_for_cancel, NULL);
    co_sched_yield();
    EXPECT_NOTES("a");
}

static void *know_oneself(void *id)
{
    EXPECT(co_is_enable_sys_hook());
    EXPECT_EQ(co_task_self(), *(co_task_t *)id);
    EXPECT_EQ(co_join(co_task_self(), NULL), EDEADLK);
    return id;
}

TEST(a_task_has_hooks_on_knows_its_id_and_cannot_join_itself)
{
    co_task_t task = spawn(NULL, know_oneself, &task);
    EXPECT(task && !co_task_self() == !runner_uses_threads());
    settle();
    EXPECT_EQ(join(task), &task);
}

static void expect_stale(co_task_t task)
{
    co_info_t info;
    EXPECT_EQ(co_join(task, NULL), ESRCH);
    EXPECT_EQ(co_cancel(task), ESRCH);
    EXPECT_EQ(co_detach(task), ESRCH);
    EXPECT_EQ(co_task_info(task, &info), ESRCH);
}

TEST(a_stale_id_never_names_another_task)
{
    co_task_t first = spawn(NULL, return_arg, NULL);
    EXPECT_OK(co_join(first, NULL));
    for (int i = 0; i < scaled(70000); i++) {
        co_task_t later = spawn(NULL, return_arg, AS_POINTER(i));
        expect_stale(first);
        EXPECT_EQ(join(later), i);
    }
    expect_stale(0);
    expect_stale(UINT64_MAX);
    expect_stale(0x123456789abcdef);
}

TEST_LOOP(a_detached_task_frees_itself, 2)
{
    co_task_t task = spawn(NULL, note_arg, AS_POINTER('a'));
    if (_i)
        run_loop();
    EXPECT_OK(co_detach(task));
    if (!_i) {
        EXPECT_EQ(co_detach(task), EINVAL);
        EXPECT_EQ(co_join(task, NULL), EINVAL);
    }
    run_loop();
    EXPECT_NOTES("a");
    expect_stale(task);
}

static void *join_task(void *task)
{
    return AS_POINTER(join(*(co_task_t *)task) + 1);
}

STACK_TEST(a_task_has_one_joiner)
{
    co_task_t waiter = spawn(STACKS, wait_for_cancel, AS_POINTER(6));
    co_task_t joiner = spawn(STACKS, join_task, &waiter);
    settle();
    EXPECT_EQ(co_join(waiter, NULL), EINVAL);
    EXPECT_EQ(co_detach(waiter), EINVAL);
    EXPECT_OK(co_cancel(waiter));
    EXPECT_EQ(join(joiner), 7);
}

TEST(cancelling_a_finished_task_keeps_its_result)
{
    co_task_t task = spawn(NULL, return_arg, AS_POINTER(7));
    run_loop();
    EXPECT_OK(co_cancel(task));
    void *result;
    EXPECT_OK(co_join_timed(task, &result, 0));
    EXPECT_EQ(result, 7);
}

static void *work_until_cancelled(void *unused)
{
    while (!co_cancelled()) {
        note('w');
        EXPECT_OK(co_cancel(co_task_self()));
    }
    note('c');
    return unused;
}

TEST(a_cancelled_task_still_starts_and_can_tell)
{
    co_task_t task = spawn(NULL, work_until_cancelled, NULL);
    EXPECT_OK(co_cancel(task));
    EXPECT_OK(co_cancel(task));
    EXPECT(!co_cancelled());
    join(task);
    EXPECT_NOTES("c");
    join(spawn(NULL, work_until_cancelled, NULL));
    EXPECT_NOTES("wc");
}

static void *do_what_needs_no_wait(void *finished)
{
    co_chan_t *chan = co_chan_alloc(1, 1);
    co_mutex_t *mutex = co_mutex_alloc();
    co_sem_t *sem = co_sem_alloc(1);
    EXPECT_OK(co_cancel(co_task_self()));
    EXPECT_OK(co_set_deadline(co_now(), NULL));
    EXPECT_OK(co_chan_send(chan, "x", CO_FOREVER));
    EXPECT_OK(co_chan_recv(chan, NULL, CO_FOREVER));
    EXPECT_OK(co_mutex_lock(mutex, CO_FOREVER));
    EXPECT_OK(co_mutex_unlock(mutex));
    EXPECT_OK(co_sem_wait(sem, CO_FOREVER));
    EXPECT_OK(co_chan_free(chan) || co_mutex_free(mutex) || co_sem_free(sem));
    return join_task(finished);
}

TEST(calls_that_need_not_wait_succeed_after_a_cancel)
{
    co_task_t finished = spawn(NULL, return_arg, NULL);
    EXPECT_EQ(join(spawn(NULL, do_what_needs_no_wait, &finished)), 1);
}

static void *sleep_shielded(void *unused)
{
    co_shield(true);
    EXPECT_OK(co_sleep(CO_MSEC(20)));
    co_shield(false);
    return wait_for_cancel(unused);
}

TEST(a_cancel_that_meets_the_shield_applies_once_it_is_down)
{
    co_task_t task = spawn(NULL, sleep_shielded, NULL);
    settle();
    EXPECT_OK(co_cancel(task));
    EXPECT_OK(join(task));
}

static void *sleep_past_deadline(void *unused)
{
    int error, sleeps = 0;
    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(20), NULL));
    while ((error = co_sleep(CO_MSEC(3))) == 0)
        sleeps++;
    EXPECT_EQ(error, ETIMEDOUT);
    EXPECT_LE(sleeps, 6);
    return unused;
}

TEST(a_deadline_covers_a_stretch_of_one_coroutine)
{
    co_task_t tasks[] = {spawn(NULL, sleep_past_deadline, NULL),
                         spawn(NULL, sleep_usec, AS_POINTER(30000))};
    join_all(tasks, COUNT_OF(tasks));
}
