/* pthread mutexes and rwlocks. */
#include "test/differential/scenario.h"

static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static int held, released, inside, total;

enum { NORMAL, RECURSIVE, ERRORCHECK, ADAPTIVE, ROBUST, INHERIT, PROCESS_SHARED, MUTEX_TYPES };

static void make_mutex(int type)
{
    static const int types[MUTEX_TYPES] = {[RECURSIVE] = PTHREAD_MUTEX_RECURSIVE,
                                           [ERRORCHECK] = PTHREAD_MUTEX_ERRORCHECK,
                                           [ADAPTIVE] = PTHREAD_MUTEX_ADAPTIVE_NP};
    pthread_mutexattr_t attr;
    EXPECT_OK(pthread_mutexattr_init(&attr));
    EXPECT_OK(pthread_mutexattr_settype(&attr, types[type]));
    EXPECT_OK(pthread_mutexattr_setrobust(&attr, type == ROBUST));
    EXPECT_OK(pthread_mutexattr_setprotocol(&attr, type == INHERIT));
    EXPECT_OK(pthread_mutexattr_setpshared(&attr, type == PROCESS_SHARED));
    EXPECT_OK(pthread_mutex_init(&mutex, &attr));
}

static void release_holder(int number)
{
    count_add(&released, number);
}

enum { MUTEX, READING, WRITING };

static void hold_until_released(int how)
{
    EXPECT_OK(how == MUTEX     ? pthread_mutex_lock(&mutex)
              : how == READING ? pthread_rwlock_rdlock(&rwlock)
                               : pthread_rwlock_wrlock(&rwlock));
    count_add(&held, 1);
    await_count(&released, 1);
    EXPECT_OK(how == MUTEX ? pthread_mutex_unlock(&mutex) : pthread_rwlock_unlock(&rwlock));
}

static actor_t start_holder(int how)
{
    actor_t holder = actor_start(hold_until_released, how);
    await_count(&held, 1);
    return holder;
}

static pthread_spinlock_t spin_lock;

static void sleep_under_the_spin_lock(int number)
{
    EXPECT_OK(pthread_spin_lock(&spin_lock));
    EXPECT_EQ(count_add(&inside, 1), 1);
    EXPECT_OK(usleep(1000));
    total += number;
    count_add(&inside, -1);
    EXPECT_OK(pthread_spin_unlock(&spin_lock));
}

SCENARIO(spin_lock_lets_its_holder_run)
{
    EXPECT_OK(pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE));
    actors_run(3, sleep_under_the_spin_lock);
    EXPECT_EQ(total, 3);
}

SCENARIO_LOOP(mutex_waits_for_its_holder, MUTEX_TYPES)
{
    make_mutex(variant);
    actor_t holder = start_holder(MUTEX);
    EXPECT_EQ(pthread_mutex_trylock(&mutex), EBUSY);
    EXPECT_EQ(PARKS_FOR(SHORT_MS, pthread_mutex_timedlock(&mutex, in_ms(CLOCK_REALTIME, SHORT_MS))),
              ETIMEDOUT);
    if (variant == RECURSIVE || variant == ERRORCHECK || variant == ROBUST)
        EXPECT_EQ(pthread_mutex_unlock(&mutex), EPERM);
    cue(release_holder, 1);
    EXPECT_OK(PARKS(pthread_mutex_lock(&mutex)));
    EXPECT_EQ(released, 1);
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    actor_join(holder);
    EXPECT_OK(pthread_mutex_destroy(&mutex));
}

SCENARIO(clocklock_follows_its_clock)
{
    clockid_t clock = CLOCK_MONOTONIC;
    actor_t holder = start_holder(MUTEX);
    EXPECT_EQ(pthread_mutex_timedlock(&mutex, &(struct timespec){0, -1}), EINVAL);
    EXPECT_EQ(PARKS_FOR(SHORT_MS, pthread_mutex_clocklock(&mutex, clock, in_ms(clock, SHORT_MS))),
              ETIMEDOUT);
    cue(release_holder, 1);
    EXPECT_OK(PARKS(pthread_mutex_clocklock(&mutex, clock, in_ms(clock, LONG_MS))));
    actor_join(holder);
}

static void count_under_mutex(int number)
{
    for (int round = 0; round < 10; round++) {
        EXPECT_OK(pthread_mutex_lock(&mutex));
        int before = total;
        EXPECT_OK((number + round) % 2 ? usleep(50) : sched_yield());
        total = before + 1;
        EXPECT_OK(pthread_mutex_unlock(&mutex));
    }
}

SCENARIO_LOOP(mutex_excludes_across_waits, MUTEX_TYPES)
{
    make_mutex(variant);
    actors_run(5, count_under_mutex);
    EXPECT_EQ(total, 50);
}

static void expect_trylock(int result)
{
    EXPECT_EQ(pthread_mutex_trylock(&mutex), result);
}

SCENARIO(recursive_mutex_is_held_until_the_last_unlock)
{
    mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    EXPECT_OK(pthread_mutex_lock(&mutex));
    EXPECT_OK(pthread_mutex_trylock(&mutex));
    EXPECT_OK(pthread_mutex_timedlock(&mutex, in_ms(CLOCK_REALTIME, 0)));
    for (int depth = 3; depth > 0; depth--) {
        actor_join(actor_start(expect_trylock, EBUSY));
        EXPECT_OK(pthread_mutex_unlock(&mutex));
    }
    EXPECT_EQ(pthread_mutex_unlock(&mutex), EPERM);
    actor_join(actor_start(expect_trylock, 0));
}

SCENARIO(error_checking_mutex_reports_relocking)
{
    mutex = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    EXPECT_OK(pthread_mutex_lock(&mutex));
    EXPECT_EQ(pthread_mutex_lock(&mutex), EDEADLK);
    EXPECT_EQ(pthread_mutex_trylock(&mutex), EBUSY);
    EXPECT_EQ(pthread_mutex_destroy(&mutex), EBUSY);
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    EXPECT_EQ(pthread_mutex_unlock(&mutex), EPERM);
}

SCENARIO(reader_waits_for_a_writer)
{
    actor_t holder = start_holder(WRITING);
    EXPECT_EQ(pthread_rwlock_tryrdlock(&rwlock), EBUSY);
    EXPECT_EQ(
        PARKS_FOR(SHORT_MS, pthread_rwlock_timedrdlock(&rwlock, in_ms(CLOCK_REALTIME, SHORT_MS))),
        ETIMEDOUT);
    EXPECT_EQ(PARKS_FOR(SHORT_MS, pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC,
                                                             in_ms(CLOCK_MONOTONIC, SHORT_MS))),
              ETIMEDOUT);
    cue(release_holder, 1);
    EXPECT_OK(PARKS(pthread_rwlock_rdlock(&rwlock)));
    actor_join(holder);
}

SCENARIO_LOOP(writer_waits_for_a_reader_or_a_writer, 2)
{
    actor_t holder = start_holder(READING + variant);
    EXPECT_EQ(pthread_rwlock_trywrlock(&rwlock), EBUSY);
    EXPECT_EQ(
        PARKS_FOR(SHORT_MS, pthread_rwlock_timedwrlock(&rwlock, in_ms(CLOCK_REALTIME, SHORT_MS))),
        ETIMEDOUT);
    EXPECT_EQ(PARKS_FOR(SHORT_MS, pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC,
                                                             in_ms(CLOCK_MONOTONIC, SHORT_MS))),
              ETIMEDOUT);
    cue(release_holder, 1);
    EXPECT_OK(PARKS(pthread_rwlock_wrlock(&rwlock)));
    EXPECT_EQ(pthread_rwlock_wrlock(&rwlock), EDEADLK);
    EXPECT_EQ(pthread_rwlock_rdlock(&rwlock), EDEADLK);
    actor_join(holder);
}

static void read_together(int number)
{
    (void)number;
    EXPECT_OK(pthread_rwlock_rdlock(&rwlock));
    count_add(&inside, 1);
    await_count(&inside, 5);
    EXPECT_OK(pthread_rwlock_unlock(&rwlock));
}

SCENARIO(one_unlock_lets_every_reader_in)
{
    actor_t holder = start_holder(WRITING);
    cue(release_holder, 1);
    PARKS((actors_run(5, read_together), 0));
    actor_join(holder);
}

static void read_or_write(int number)
{
    for (int round = 0; round < 10; round++) {
        int weight = (number + round) % 3 ? 1 : 100;
        EXPECT_OK(weight == 1 ? pthread_rwlock_rdlock(&rwlock) : pthread_rwlock_wrlock(&rwlock));
        EXPECT_LT(count_add(&inside, weight), 101);
        EXPECT_OK(usleep(50));
        count_add(&inside, -weight);
        EXPECT_OK(pthread_rwlock_unlock(&rwlock));
    }
}

SCENARIO_LOOP(rwlock_excludes_across_waits, 2)
{
    if (variant)
        rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    actors_run(6, read_or_write);
}

static void write_once(int number)
{
    EXPECT_OK(pthread_rwlock_wrlock(&rwlock));
    total += number;
    EXPECT_OK(pthread_rwlock_unlock(&rwlock));
}

SCENARIO(rwlock_that_prefers_writers_keeps_new_readers_out)
{
    rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    actor_t holder = start_holder(READING), writer = actor_start(write_once, 1);
    for (int tries = 0; pthread_rwlock_tryrdlock(&rwlock) == 0; tries++) {
        EXPECT_OK(pthread_rwlock_unlock(&rwlock));
        EXPECT_LT(tries, 1000);
        let_others_run();
    }
    cue(release_holder, 1);
    EXPECT_OK(PARKS(pthread_rwlock_rdlock(&rwlock)));
    EXPECT_EQ(total, 1);
    actor_join(holder);
    actor_join(writer);
}
