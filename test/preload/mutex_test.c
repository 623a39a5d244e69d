/* Every kind of mutex, and the other locks. */
#include "test/preload/support.h"

#include <sched.h>
#include <sys/mman.h>

enum { THREADS = 6, ROUNDS = 100 };
enum { RECURSIVE = 1, CHECKED = 2, ROBUST = 4, INHERIT = 8, SHARED = 16 };

static struct {
    pthread_mutex_t mutex;
    volatile int total;
    atomic_bool held;
} *shared;

static void make_mutex(int kind)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (kind & (RECURSIVE | CHECKED))
        pthread_mutexattr_settype(&attributes, kind & RECURSIVE ? PTHREAD_MUTEX_RECURSIVE
                                                                : PTHREAD_MUTEX_ERRORCHECK);
    if (kind & ROBUST)
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (kind & INHERIT)
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (kind & SHARED)
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(shared != MAP_FAILED && pthread_mutex_init(&shared->mutex, &attributes) == 0);
}

/* Loses counts unless the caller excludes everyone else. */
static void add_slowly(volatile int *total)
{
    int before = *total;
    sched_yield();
    *total = before + 1;
}

THREAD(add_under_mutex)
{
    for (int round = 0; round < ROUNDS; round++) {
        EXPECT(pthread_mutex_lock(&shared->mutex) == 0);
        add_slowly(&shared->total);
        EXPECT(pthread_mutex_unlock(&shared->mutex) == 0);
    }
    return NULL;
}

static void add_in_threads(void)
{
    run_threads(THREADS, add_under_mutex);
}

static const int kinds[] = {0, RECURSIVE, CHECKED, ROBUST, INHERIT, ROBUST | INHERIT, SHARED};

TEST_LOOP(a_mutex_excludes_threads, COUNT(kinds))
{
    make_mutex(kinds[_i]);
    add_in_threads();
    EXPECT(shared->total == THREADS * ROUNDS);
}

static const int shared_kinds[] = {SHARED, SHARED | CHECKED, SHARED | ROBUST, SHARED | INHERIT};

/* The owner's thread id is in the mutex, so ids must differ between the processes. */
TEST_LOOP(a_shared_mutex_excludes_the_threads_of_two_processes, COUNT(shared_kinds))
{
    make_mutex(shared_kinds[_i]);
    pid_t child = start_child(add_in_threads);
    add_in_threads();
    EXPECT(finish_child(child) == 0 && shared->total == 2 * THREADS * ROUNDS);
}

THREAD(fail_to_lock)
{
    struct timespec soon = in_ms(CLOCK_REALTIME, 5);
    EXPECT(pthread_mutex_trylock(&shared->mutex) == EBUSY);
    EXPECT(pthread_mutex_timedlock(&shared->mutex, &soon) == ETIMEDOUT);
    soon = in_ms(CLOCK_MONOTONIC, 5);
    int error = pthread_mutex_clocklock(&shared->mutex, CLOCK_MONOTONIC, &soon);
    /* Before Linux 5.14 priority inheritance has no monotonic timeout. */
    EXPECT(error == ETIMEDOUT || (error == EINVAL && ((long)arg & INHERIT)));
    if ((long)arg & ~SHARED)
        EXPECT(pthread_mutex_unlock(&shared->mutex) == EPERM);
    return NULL;
}

TEST_LOOP(a_mutex_knows_its_owner, COUNT(kinds))
{
    make_mutex(kinds[_i]);
    EXPECT(pthread_mutex_lock(&shared->mutex) == 0);
    finish(start(fail_to_lock, (void *)(long)kinds[_i]));
    EXPECT(pthread_mutex_trylock(&shared->mutex) == (kinds[_i] == RECURSIVE ? 0 : EBUSY));
    EXPECT(pthread_mutex_unlock(&shared->mutex) == 0);
}

THREAD(end_holding_mutex)
{
    EXPECT(pthread_mutex_lock(&shared->mutex) == 0);
    shared->held = true;
    sleep_ms(SETTLE_MS);
    if (arg)
        _exit(0);
    return NULL;
}

static void recover_mutex(void)
{
    AWAIT(shared->held);
    EXPECT(pthread_mutex_lock(&shared->mutex) == EOWNERDEAD);
    EXPECT(pthread_mutex_consistent(&shared->mutex) == 0);
    EXPECT(pthread_mutex_unlock(&shared->mutex) == 0);
    add_under_mutex(NULL);
}

TEST_LOOP(a_robust_mutex_reports_a_dead_thread, 2)
{
    make_mutex(ROBUST | (_i ? INHERIT : 0));
    pthread_t thread = start(end_holding_mutex, NULL);
    recover_mutex();
    finish(thread);
}

static void exit_holding_in_main(void)
{
    end_holding_mutex(shared);
}

static void exit_holding_in_thread(void)
{
    finish(start(end_holding_mutex, shared));
}

TEST_LOOP(a_robust_mutex_reports_a_dead_process, 2)
{
    make_mutex(ROBUST | SHARED);
    pid_t child = start_child(_i ? exit_holding_in_thread : exit_holding_in_main);
    recover_mutex();
    EXPECT(finish_child(child) == 0);
}

static pthread_spinlock_t spinlock;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static volatile int total;

THREAD(add_under_spinlock)
{
    pthread_spin_lock(&spinlock);
    add_slowly(&total);
    pthread_spin_unlock(&spinlock);
    return NULL;
}

TEST(a_spinlock_excludes_threads)
{
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    run_threads(THREADS, add_under_spinlock);
    EXPECT(total == THREADS);
}

THREAD(read_and_write)
{
    for (int round = 0; round < ROUNDS; round++) {
        EXPECT(pthread_rwlock_wrlock(&rwlock) == 0);
        add_slowly(&total);
        pthread_rwlock_unlock(&rwlock);
        EXPECT(pthread_rwlock_rdlock(&rwlock) == 0);
        int seen = total;
        sched_yield();
        EXPECT(total == seen);
        pthread_rwlock_unlock(&rwlock);
    }
    return NULL;
}

TEST(a_writer_excludes_readers_and_writers)
{
    run_threads(THREADS, read_and_write);
    EXPECT(total == THREADS * ROUNDS);
}

THREAD(join_the_reader)
{
    struct timespec soon = in_ms(CLOCK_REALTIME, 5);
    EXPECT(pthread_rwlock_timedwrlock(&rwlock, &soon) == ETIMEDOUT);
    EXPECT(pthread_rwlock_rdlock(&rwlock) == 0);
    return NULL;
}

TEST(readers_share_a_lock)
{
    EXPECT(pthread_rwlock_rdlock(&rwlock) == 0);
    finish(start(join_the_reader, NULL));
}
