/* A task that retries a wait after a cancel, or past its deadline, neither keeps the thread nor
 * spins. */
#include "test/api/support.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    COND,
    SELECT,
    SUSPEND,
    CHANNEL,
    SEMAPHORE,
    OFFLOAD,
    READ,
    POLL,
    SEM_WAIT,
    PTHREAD_COND,
    SLEEP,
    NANOSLEEP,
    KINDS
};

static co_mutex_t *mutex;
static stCoCond_t *cond;
static co_chan_t *chan;
static co_sem_t *sem;
static sem_t posix_sem;
static pthread_mutex_t posix_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posix_cond = PTHREAD_COND_INITIALIZER;
static int ends[2], refusal;
static long tries;
static bool stop;

static void objects_make(void)
{
    EXPECT((mutex = co_mutex_alloc()) && (cond = co_cond_alloc()));
    EXPECT((chan = co_chan_alloc(0, 0)) && (sem = co_sem_alloc(0)));
    EXPECT_OK(sem_init(&posix_sem, 0, 0));
    EXPECT_OK(pipe(ends));
}

static int error_of(long result)
{
    return result < 0 ? errno : 0;
}

static int wait_as(int kind)
{
    switch (kind) {
    case COND:
        return co_cond_wait(cond, mutex, CO_FOREVER);
    case SELECT:
        return co_select(&(co_case_t){.op = CO_RECV, .chan = chan}, 1, CO_FOREVER, &(int){0});
    case SUSPEND:
        return co_suspend(co_token(), CO_FOREVER);
    case CHANNEL:
        return co_chan_recv(chan, NULL, CO_FOREVER);
    case SEMAPHORE:
        return co_sem_wait(sem, CO_FOREVER);
    case OFFLOAD:
        return co_offload(return_arg, NULL, NULL);
    case READ:
        return error_of(read(ends[0], &(char){0}, 1));
    case POLL:
        return error_of(poll(NULL, 0, -1));
    case SEM_WAIT:
        return error_of(sem_wait(&posix_sem));
    case PTHREAD_COND:
        return pthread_cond_wait(&posix_cond, &posix_mutex);
    case SLEEP:
        return co_sleep(HOUR);
    default:
        return error_of(nanosleep(&(struct timespec){3600, 0}, NULL));
    }
}

static void *retry_until_stopped(void *kind)
{
    EXPECT_OK(co_mutex_lock(AS_NUMBER(kind) == COND ? mutex : co_mutex_alloc(), 0));
    EXPECT_OK(pthread_mutex_lock(&posix_mutex));
    for (; !stop; tries++) {
        if (refusal == ETIMEDOUT)
            EXPECT_OK(co_set_deadline(1, NULL));
        EXPECT_EQ(wait_as((int)AS_NUMBER(kind)), refusal);
        EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));
    }
    return NULL;
}

TEST_LOOP(a_task_that_retries_a_refused_wait_is_paced, 2 * KINDS)
{
    int kind = _i / 2;
    objects_make();
    refusal = _i % 2 ? ECANCELED : ETIMEDOUT;
    co_task_t task = spawn(NULL, retry_until_stopped, AS_POINTER(kind));
    if (refusal == ECANCELED)
        EXPECT_OK(co_cancel(task));
    co_time_t began = co_now();
    EXPECT_OK(co_sleep(CO_MSEC(40)));
    /* The mutex of a cond is free while its waiter pauses. */
    EXPECT_OK(co_mutex_lock(mutex, CO_FOREVER));
    stop = true;
    EXPECT_OK(co_mutex_unlock(mutex));
    long elapsed_ms = (co_now() - began) / CO_MSEC(1);
    join(task);
    EXPECT_LE(tries, kind >= SLEEP ? 66 + elapsed_ms : 300 + 7 * elapsed_ms);
}

static void *retry_on_a_socket(void *connects)
{
    struct sockaddr_un nowhere = {.sun_family = AF_UNIX};
    int fresh = socket(AF_UNIX, SOCK_STREAM, 0);
    for (; !stop; tries++)
        EXPECT_EQ(connects ? connect(fresh, (struct sockaddr *)&nowhere, sizeof nowhere)
                           : read(ends[0], &(char){0}, 1),
                  -1);
    return NULL;
}

/* These calls fail before they begin a wait. */
TEST_LOOP(a_cancelled_task_that_retries_on_a_socket_is_paced, 2)
{
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    co_task_t task = spawn(NULL, retry_on_a_socket, AS_POINTER(_i));
    EXPECT_OK(co_cancel(task));
    co_time_t began = co_now();
    EXPECT_OK(co_sleep(CO_MSEC(40)));
    stop = true;
    join(task);
    EXPECT_LE(tries, 300 + 7 * (co_now() - began) / CO_MSEC(1));
}

static void *fail_every_wait(void *unused)
{
    for (int kind = SELECT; kind < KINDS; kind++)
        if (kind != PTHREAD_COND)
            EXPECT_EQ(wait_as(kind), ECANCELED);
    EXPECT_OK(pthread_mutex_lock(&posix_mutex));
    EXPECT_EQ(wait_as(PTHREAD_COND), ECANCELED);
    EXPECT_OK(pthread_mutex_unlock(&posix_mutex));
    return unused;
}

TEST(a_cancelled_task_fails_its_first_waits_without_parking)
{
    enum { TASKS = 1000 };
    objects_make();
    uint64_t before = loop_stats().switches;
    for (int i = 0; i < TASKS; i++)
        EXPECT_OK(co_cancel(spawn(NULL, fail_every_wait, NULL)));
    run_loop();
    /* Calls that could have waited give way now and then, whatever their result. */
    EXPECT_LE(loop_stats().switches - before, 2 * TASKS);
}

TEST(a_new_deadline_forgives_earlier_retries)
{
    objects_make();
    for (int request = 0; request < 100; request++) {
        EXPECT_OK(co_set_deadline(co_now() + HOUR, NULL));
        EXPECT_OK(co_set_deadline(1, NULL));
        for (int i = 0; i < 10; i++)
            EXPECT_EQ(wait_as(SLEEP), ETIMEDOUT);
    }
    EXPECT_EQ(loop_stats().wakeups, 0);
}
