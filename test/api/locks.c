/* Conditions, mutexes, read-write locks, semaphores and wait groups on one thread. */
#include "support.h"

#include <limits.h>

static stCoCond_t *cond;
static co_mutex_t *mutex;
static co_rwlock_t *rwlock;
static co_sem_t *sem;
static co_waitgroup_t *group;

/* Starts a task for each letter, and lets them all block. Returns the first. */
static co_task_t queue_up(const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, const char *letters)
{
    co_task_t first = spawn(attr, fn, AS_POINTER(*letters));
    while (*++letters)
        EXPECT_OK(co_spawn(NULL, attr, fn, AS_POINTER(*letters)));
    settle();
    return first;
}

static void *await_signal(void *letter)
{
    EXPECT_OK(co_cond_timedwait(cond, AS_NUMBER(letter) % 2 ? 0 : -1));
    return note_arg(letter);
}

STACK_TEST(a_signal_wakes_the_oldest_waiter_and_a_broadcast_all)
{
    cond = co_cond_alloc();
    EXPECT_OK(co_cond_signal(cond) || co_cond_broadcast(cond));
    queue_up(STACKS, await_signal, "abcd");
    EXPECT_OK(co_sleep(CO_MSEC(5)));
    EXPECT_EQ(co_cond_free(cond), EBUSY);
    EXPECT_OK(co_cond_signal(cond));
    EXPECT_NOTES("");
    settle();
    EXPECT_NOTES("a");
    EXPECT_OK(co_cond_broadcast(cond));
    run_loop();
    EXPECT_NOTES("bcd");
    EXPECT_OK(co_cond_free(cond));
}

static void *await_signal_timed(void *letter)
{
    EXPECT_OK(co_cond_timedwait(cond, 60000));
    return note_arg(letter);
}

/* Every mix of timed and untimed waiters; and each in turn is then taken out of the run queue. */
STACK_TEST(a_broadcast_keeps_the_order_of_arrival)
{
    enum { WAITERS = 6 };
    cond = co_cond_alloc();
    for (int mix = 0; mix < WAITERS << WAITERS; mix++) {
        stCoRoutine_t *waiters[WAITERS];
        for (int i = 0; i < WAITERS; i++)
            waiters[i] = start(STACKS, mix >> i & 1 ? await_signal_timed : await_signal,
                               AS_POINTER('a' + i));
        EXPECT_OK(co_spawn(NULL, NULL, note_arg, AS_POINTER('<')) || co_cond_broadcast(cond));
        EXPECT_OK(co_spawn(NULL, NULL, note_arg, AS_POINTER('>')));
        int gone = mix >> WAITERS;
        co_release(waiters[gone]);
        waiters[gone] = NULL;
        run_loop();
        char expected[] = "<abcdef>";
        memmove(expected + 1 + gone, expected + 2 + gone, WAITERS + 1 - gone);
        EXPECT_NOTES(expected);
        for (int i = 0; i < WAITERS; i++)
            co_release(waiters[i]);
    }
    EXPECT_OK(co_cond_free(cond));
}

static void *signal_cond(void *unused)
{
    (void)unused;
    return AS_POINTER(co_cond_signal(cond));
}

STACK_TEST(a_signal_can_come_from_another_thread)
{
    cond = co_cond_alloc();
    queue_up(STACKS, await_signal, "a");
    pthread_t thread = start_thread(signal_cond, NULL);
    run_loop();
    EXPECT_NOTES("a");
    EXPECT_OK(join_thread(thread));
}

static void *await_signal_locked(void *letter)
{
    EXPECT_OK(co_mutex_lock(mutex, CO_FOREVER));
    int error = co_cond_wait(cond, mutex, CO_FOREVER);
    note_arg(letter);
    EXPECT_OK(co_mutex_unlock(mutex));
    return AS_POINTER(error);
}

TEST_LOOP(cond_wait_returns_only_with_the_mutex_even_if_cancelled, 2)
{
    cond = co_cond_alloc();
    mutex = co_mutex_alloc();
    EXPECT_EQ(co_cond_wait(cond, mutex, CO_FOREVER), EPERM);
    co_task_t task = queue_up(NULL, await_signal_locked, "a");
    EXPECT_OK(co_mutex_lock(mutex, 0));
    EXPECT_OK(_i ? co_cancel(task) : co_cond_signal(cond));
    settle();
    EXPECT_NOTES("");
    EXPECT_OK(co_mutex_unlock(mutex));
    EXPECT_EQ(join(task), _i ? ECANCELED : 0);
}

static void *hold_mutex(void *letter)
{
    EXPECT_EQ(co_mutex_unlock(mutex), EPERM);
    EXPECT_OK(co_mutex_lock(mutex, CO_FOREVER));
    note_arg(letter);
    co_sched_yield();
    note_arg(letter);
    return AS_POINTER(co_mutex_unlock(mutex));
}

STACK_TEST(a_mutex_has_one_owner_and_nobody_overtakes_a_long_wait)
{
    mutex = co_mutex_alloc();
    EXPECT_OK(co_mutex_lock(mutex, 0));
    EXPECT_EQ(co_mutex_lock(mutex, CO_FOREVER), EDEADLK);
    EXPECT_EQ(co_mutex_free(mutex), EBUSY);
    queue_up(STACKS, hold_mutex, "abc");
    spin_for(CO_MSEC(2));
    EXPECT_OK(co_mutex_unlock(mutex));
    EXPECT_NOTES("");
    EXPECT_OK(hold_mutex(AS_POINTER('m')));
    EXPECT_NOTES("aabbccmm");
    EXPECT_OK(co_mutex_free(mutex));
}

/* Capitals write. */
static void *hold_rwlock(void *letter)
{
    int error = (AS_NUMBER(letter) < 'a' ? co_rwlock_wrlock : co_rwlock_rdlock)(rwlock, CO_FOREVER);
    if (error)
        return AS_POINTER(error);
    note_arg(letter);
    co_sched_yield();
    note_arg(letter);
    return AS_POINTER(co_rwlock_unlock(rwlock));
}

STACK_TEST(readers_share_and_queue_behind_a_waiting_writer)
{
    rwlock = co_rwlock_alloc();
    queue_up(STACKS, hold_rwlock, "abCdeFGh");
    EXPECT_NOTES("ababCCdedeFFGGhh");
    EXPECT_OK(co_rwlock_free(rwlock));
}

STACK_TEST(a_writer_that_gives_up_lets_the_readers_behind_it_in)
{
    rwlock = co_rwlock_alloc();
    EXPECT_OK(co_rwlock_rdlock(rwlock, 0));
    co_task_t writer = queue_up(STACKS, hold_rwlock, "Abc");
    EXPECT_NOTES("");
    EXPECT_OK(co_cancel(writer));
    run_loop();
    EXPECT_NOTES("bcbc");
    EXPECT_EQ(join(writer), ECANCELED);
    EXPECT_EQ(co_rwlock_free(rwlock), EBUSY);
}

static void *unlock_rwlock(void *unused)
{
    (void)unused;
    return AS_POINTER(co_rwlock_unlock(rwlock));
}

TEST(a_write_lock_belongs_to_its_holder)
{
    rwlock = co_rwlock_alloc();
    EXPECT_EQ(co_rwlock_unlock(rwlock), EPERM);
    EXPECT_OK(co_rwlock_wrlock(rwlock, 0));
    EXPECT_EQ(co_rwlock_wrlock(rwlock, CO_FOREVER), EDEADLK);
    EXPECT_EQ(co_rwlock_rdlock(rwlock, CO_FOREVER), EDEADLK);
    EXPECT_EQ(join(spawn(NULL, unlock_rwlock, NULL)), EPERM);
    EXPECT_EQ(co_rwlock_free(rwlock), EBUSY);
    EXPECT_OK(co_rwlock_unlock(rwlock));
}

static void *take_unit(void *letter)
{
    int error = co_sem_wait(sem, CO_FOREVER);
    return error ? AS_POINTER(error) : note_arg(letter);
}

STACK_TEST(a_semaphore_hands_its_units_out_in_order)
{
    sem = co_sem_alloc(2);
    queue_up(STACKS, take_unit, "abcd");
    EXPECT_NOTES("ab");
    EXPECT_EQ(co_sem_free(sem), EBUSY);
    EXPECT_OK(co_sem_post(sem));
    EXPECT_EQ(co_sem_wait(sem, 0), ETIMEDOUT);
    EXPECT_OK(co_sem_post(sem));
    run_loop();
    EXPECT_NOTES("cd");
    EXPECT_OK(co_sem_free(sem));
}

TEST_LOOP(a_unit_that_races_with_a_cancel_is_not_lost, 2)
{
    sem = co_sem_alloc(0);
    co_task_t task = queue_up(NULL, take_unit, "a");
    EXPECT_OK(_i ? co_sem_post(sem) || co_cancel(task) : co_cancel(task) || co_sem_post(sem));
    bool taken = join(task) == 0;
    EXPECT_EQ(co_sem_wait(sem, 0), taken ? ETIMEDOUT : 0);
}

TEST(a_full_semaphore_refuses_more)
{
    sem = co_sem_alloc(UINT_MAX);
    EXPECT_EQ(co_sem_post(sem), EOVERFLOW);
    EXPECT_OK(co_sem_wait(sem, 0));
    EXPECT_OK(co_sem_post(sem));
}

static void *await_group(void *letter)
{
    EXPECT_OK(co_waitgroup_wait(group, CO_FOREVER));
    return note_arg(letter);
}

STACK_TEST(a_wait_group_opens_each_time_it_reaches_zero)
{
    group = co_waitgroup_alloc();
    for (int use = 0; use < 2; use++) {
        EXPECT_OK(co_waitgroup_wait(group, 0));
        EXPECT_EQ(co_waitgroup_done(group), EINVAL);
        EXPECT_OK(co_waitgroup_add(group, 3));
        queue_up(STACKS, await_group, "ab");
        EXPECT_EQ(co_waitgroup_add(group, -4), EINVAL);
        EXPECT_OK(co_waitgroup_add(group, -2));
        settle();
        EXPECT_NOTES("");
        EXPECT_EQ(co_waitgroup_free(group), EBUSY);
        EXPECT_OK(co_waitgroup_done(group));
        run_loop();
        EXPECT_NOTES("ab");
    }
    EXPECT_OK(co_waitgroup_free(group));
}
