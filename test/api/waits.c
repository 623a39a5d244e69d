/* The rules that every kind of wait obeys, tried on each kind. */
#include "support.h"

/* None of these ever becomes available. */
static stCoCond_t *cond;
static co_mutex_t *mutex, *cond_mutex;
static co_rwlock_t *rwlock;
static co_sem_t *sem;
static co_waitgroup_t *group;
static co_chan_t *chan;
static co_task_t endless;
static int silent[2];
static stCoRoutine_t *holder;

enum {
    SLEEP,
    COND_MS,
    COND,
    MUTEX,
    RDLOCK,
    WRLOCK,
    SEM,
    GROUP,
    SEND,
    RECV,
    SELECT,
    SUSPEND,
    JOIN,
    POLL,
    KINDS
};
static int kind;

static int wait_on_cond(co_time_t timeout)
{
    EXPECT_OK(co_mutex_lock(cond_mutex, 0));
    int error = co_cond_wait(cond, cond_mutex, timeout);
    EXPECT_OK(co_mutex_unlock(cond_mutex));
    return error;
}

static int wait_in_select(co_time_t timeout)
{
    int chosen = 0;
    co_case_t cases[] = {{.op = CO_RECV, .chan = chan}, {.op = CO_READABLE, .fd = silent[0]}};
    int error = co_select(cases, COUNT_OF(cases), timeout, &chosen);
    EXPECT_EQ(chosen, -1);
    return error;
}

static int wait_in_poll(int timeout_ms)
{
    int saved = errno;
    int count = co_poll(co_get_epoll_ct(), &(struct pollfd){silent[0], POLLIN, 0}, 1, timeout_ms);
    int error = count ? errno : ETIMEDOUT;
    EXPECT_LE(count, 0);
    errno = saved;
    return error;
}

/* Gives ETIMEDOUT where the call has another way to say that its own time is up. */
static int wait_for(co_time_t timeout)
{
    int value = 0, timeout_ms = timeout < 0 ? -1 : (int)(timeout / CO_MSEC(1));
    switch (kind) {
    case SLEEP:
        value = co_sleep(timeout);
        return value ? value : ETIMEDOUT;
    case COND_MS:
        return co_cond_timedwait(cond, timeout_ms ? timeout_ms : 1);
    case COND:
        return wait_on_cond(timeout);
    case MUTEX:
        return co_mutex_lock(mutex, timeout);
    case RDLOCK:
        return co_rwlock_rdlock(rwlock, timeout);
    case WRLOCK:
        return co_rwlock_wrlock(rwlock, timeout);
    case SEM:
        return co_sem_wait(sem, timeout);
    case GROUP:
        return co_waitgroup_wait(group, timeout);
    case SEND:
        return co_chan_send(chan, &value, timeout);
    case RECV:
        return co_chan_recv(chan, &value, timeout);
    case SELECT:
        return wait_in_select(timeout);
    case SUSPEND:
        return co_suspend(co_token(), timeout);
    case JOIN:
        return co_join_timed(endless, NULL, timeout);
    default:
        return wait_in_poll(timeout_ms);
    }
}

static void *hold_locks(void *unused)
{
    EXPECT_OK(co_mutex_lock(mutex, 0));
    EXPECT_OK(co_rwlock_wrlock(rwlock, 0));
    co_yield_ct();
    EXPECT_OK(co_mutex_unlock(mutex));
    EXPECT_OK(co_rwlock_unlock(rwlock));
    return unused;
}

static void set_up(void)
{
    cond = co_cond_alloc();
    mutex = co_mutex_alloc();
    cond_mutex = co_mutex_alloc();
    rwlock = co_rwlock_alloc();
    sem = co_sem_alloc(0);
    group = co_waitgroup_alloc();
    chan = co_chan_alloc(sizeof(int), 0);
    EXPECT_OK(co_waitgroup_add(group, 1));
    EXPECT_OK(pipe(silent));
    holder = start(NULL, hold_locks, NULL);
    endless = spawn(NULL, wait_for_cancel, NULL);
    settle();
}

/* Fails if a wait that is over has left anything behind. */
static void tear_down(void)
{
    co_resume(holder);
    EXPECT_OK(co_cancel(endless));
    EXPECT_OK(join(endless));
    EXPECT_EQ(write(silent[1], "x", 1), 1);
    EXPECT_EQ(co_chan_recv(chan, NULL, 0), ETIMEDOUT);
    EXPECT_OK(co_waitgroup_done(group));
    EXPECT_OK(co_cond_free(cond) || co_mutex_free(mutex) || co_mutex_free(cond_mutex));
    EXPECT_OK(co_rwlock_free(rwlock) || co_sem_free(sem) || co_waitgroup_free(group));
    EXPECT_OK(co_chan_free(chan));
    run_loop();
    EXPECT_EQ(loop_stats().blocked, 0);
}

/* Runs once for each kind of wait on each kind of stack, which is `attr`. */
#define WAIT_TEST(name)                                                                            \
    static void name(const stCoRoutineAttr_t *attr);                                               \
    TEST_LOOP(every_wait_##name, 2 * KINDS)                                                        \
    {                                                                                              \
        kind = _i / 2;                                                                             \
        set_up();                                                                                  \
        name(stack_kind(_i % 2));                                                                  \
        tear_down();                                                                               \
    }                                                                                              \
    static void name(const stCoRoutineAttr_t *attr)

static void *time_out(void *unused)
{
    errno = EDOM;
    co_time_t begin = co_now();
    EXPECT_EQ(wait_for(CO_MSEC(2)), ETIMEDOUT);
    EXPECT_LE(CO_MSEC(2), co_now() - begin);
    EXPECT_EQ(wait_for(0), ETIMEDOUT);
    EXPECT_EQ(errno, EDOM);
    return unused;
}

WAIT_TEST(times_out_and_leaves_errno_alone)
{
    join(spawn(attr, time_out, NULL));
    time_out(NULL);
}

static void *note_the_error(void *expected)
{
    EXPECT_EQ(wait_for(-5), expected);
    note('e');
    return NULL;
}

static void *be_cancelled(void *unused)
{
    note_the_error(AS_POINTER(ECANCELED));
    note_the_error(AS_POINTER(ECANCELED));
    EXPECT(!co_shield(true));
    time_out(NULL);
    EXPECT(co_shield(false));
    note_the_error(AS_POINTER(ECANCELED));
    return unused;
}

static void *cancel_task(void *task)
{
    return AS_POINTER(co_cancel(*(co_task_t *)task));
}

WAIT_TEST(fails_for_good_once_cancelled_unless_shielded)
{
    for (int from_afar = 0; from_afar < 2; from_afar++) {
        co_task_t task = spawn(attr, be_cancelled, NULL);
        settle();
        join(spawn(attr, return_arg, NULL)); /* takes over a shared stack */
        EXPECT_NOTES("");
        EXPECT_OK(from_afar ? on_thread(cancel_task, &task) : co_cancel(task));
        join(task);
        EXPECT_NOTES("eee");
    }
}

static void *meet_deadline(void *unused)
{
    co_time_t deadline = co_now() + CO_MSEC(2), previous;
    EXPECT_OK(co_set_deadline(deadline, NULL));
    EXPECT_EQ(wait_for(HOUR), ETIMEDOUT);
    EXPECT_LE(deadline, co_now());
    EXPECT_EQ(wait_for(CO_FOREVER), ETIMEDOUT);
    co_shield(true);
    time_out(NULL);
    co_shield(false);
    EXPECT_OK(co_set_deadline(CO_FOREVER, &previous));
    EXPECT_EQ(previous, deadline);
    return time_out(unused);
}

WAIT_TEST(obeys_the_deadline_unless_shielded)
{
    join(spawn(attr, meet_deadline, NULL));
    meet_deadline(NULL);
}

WAIT_TEST(ends_as_a_timeout_when_resumed)
{
    stCoRoutine_t *co = start(attr, note_the_error, AS_POINTER(ETIMEDOUT));
    co_info_t info = info_of(co);
    EXPECT(info.state == CO_BLOCKED && info.blocked_on && *info.blocked_on);
    EXPECT_NOTES("");
    co_resume(co);
    EXPECT_NOTES("e");
}

WAIT_TEST(is_withdrawn_by_reset_and_release)
{
    stCoRoutine_t *co = start(attr, time_out, NULL);
    co_reset(co);
    EXPECT_OK(co_sleep(CO_MSEC(3)));
    EXPECT_EQ(info_of(co).state, CO_SUSPENDED);
    co_resume(co);
    EXPECT_EQ(info_of(co).state, CO_BLOCKED);
    start(attr, yield_once, NULL);
    co_release(co);
    EXPECT_OK(co_sleep(CO_MSEC(3)));
}

static void *abandon_a_waiter(void *attr)
{
    return start(attr, note_the_error, NULL);
}

WAIT_TEST(is_withdrawn_when_its_thread_ends)
{
    on_thread(abandon_a_waiter, (void *)attr);
    EXPECT_NOTES("");
}
