/* Flows through channels, select and locks, ours and pthread's. */
#include "sweep.h"

#include <semaphore.h>

enum { MESSAGES = 4 };

static co_chan_t *chans[2];
static int quiet[2];

static void close_channels(void)
{
    co_chan_close(chans[0]);
    co_chan_close(chans[1]);
}

static void *produce(void *unused)
{
    for (long i = 0; i < MESSAGES && PASSED(co_chan_send(chans[0], &i, HOUR)); i++) {
        long answer = -1;
        if (!PASSED(co_chan_recv(chans[1], &answer, CO_FOREVER)))
            break;
        EXPECT_EQ(answer, i);
    }
    close_channels();
    return unused;
}

static void *select_and_answer(void *unused)
{
    long value = -1;
    co_case_t cases[] = {{CO_READABLE, .fd = quiet[0]}, {CO_RECV, chans[0], &value, -1}};
    for (int i = 0, chosen; i < MESSAGES && PASSED(co_select(cases, 2, HOUR, &chosen)); i++) {
        EXPECT_EQ(chosen, 1);
        EXPECT_EQ(value, i);
        if (!PASSED(co_chan_send(chans[1], &value, HOUR)))
            break;
    }
    close_channels();
    return unused;
}

FLOW(messages_pass_through_channels_and_select)
{
    EXPECT_OK(pipe(quiet));
    for (int i = 0; i < 2; i++)
        chans[i] = co_chan_alloc(sizeof(long), i);
    if (PASSED(chans[0] && chans[1] ? 0 : errno)) {
        co_task_t answerer = try_spawn(select_and_answer, NULL);
        finish(answerer ? try_spawn(produce, NULL) : 0);
        close_channels();
        finish(answerer);
    }
    for (int i = 0; i < 2; i++) {
        EXPECT_EQ(co_chan_free(chans[i]), chans[i] ? 0 : EINVAL);
        EXPECT_OK(close(quiet[i]));
    }
}

static co_mutex_t *mutex;
static co_rwlock_t *rwlock;
static co_sem_t *sem;
static stCoCond_t *cond;
static co_waitgroup_t *group;

static void be_alone(void)
{
    static int inside;
    EXPECT_EQ(inside++, 0);
    co_sched_yield();
    inside--;
}

static void *take_our_locks(void *unused)
{
    if (PASSED(co_mutex_lock(mutex, HOUR))) {
        ENDED_BY(co_cond_wait(cond, mutex, 1), ETIMEDOUT);
        be_alone();
        EXPECT_OK(co_mutex_unlock(mutex));
    }
    if (PASSED(co_sem_wait(sem, HOUR))) {
        co_sched_yield();
        EXPECT_OK(co_sem_post(sem));
    }
    if (PASSED(co_rwlock_wrlock(rwlock, HOUR))) {
        co_sched_yield();
        EXPECT_OK(co_rwlock_unlock(rwlock));
    }
    EXPECT_OK(co_waitgroup_done(group));
    return unused;
}

FLOW(our_locks_are_contended)
{
    mutex = co_mutex_alloc();
    rwlock = co_rwlock_alloc();
    sem = co_sem_alloc(1);
    cond = co_cond_alloc();
    group = co_waitgroup_alloc();
    if (PASSED(mutex && rwlock && sem && cond && group ? 0 : errno)) {
        for (int i = 0; i < 3; i++)
            if (PASSED(co_spawn(NULL, &flow_stacks, take_our_locks, NULL)))
                EXPECT_OK(co_waitgroup_add(group, 1));
        while (!PASSED(co_waitgroup_wait(group, HOUR)))
            continue;
    }
    EXPECT(!mutex || !co_mutex_free(mutex));
    EXPECT(!rwlock || !co_rwlock_free(rwlock));
    EXPECT(!sem || !co_sem_free(sem));
    EXPECT(!cond || !co_cond_free(cond));
    EXPECT(!group || !co_waitgroup_free(group));
}

static pthread_mutex_t turn_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static sem_t turns_taken;
static intptr_t turn;

/* None of these calls has an error for lack of memory, so they must all succeed. */
static void *take_turn(void *number)
{
    EXPECT_OK(pthread_mutex_lock(&turn_mutex));
    while (turn != AS_NUMBER(number))
        EXPECT_OK(pthread_cond_wait(&turn_changed, &turn_mutex));
    be_alone();
    turn--;
    EXPECT_OK(pthread_cond_broadcast(&turn_changed));
    EXPECT_OK(pthread_mutex_unlock(&turn_mutex));
    if (turn)
        EXPECT_OK(sem_wait(&turns_taken));
    EXPECT_OK(sem_post(&turns_taken));
    return NULL;
}

FLOW(pthread_locks_are_contended)
{
    co_task_t tasks[3];
    int count = 0;
    EXPECT_OK(sem_init(&turns_taken, 0, 0));
    while (count < COUNT_OF(tasks) && (tasks[count] = try_spawn(take_turn, AS_POINTER(count + 1))))
        count++;
    turn = count;
    join_all(tasks, count);
    EXPECT_EQ(turn, 0);
}
