/* Coroutines beside plain threads and helper threads. */
#include "test/hooks/hooks.h"
#include "test/hooks/waits.h"

#include <semaphore.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t sem;
static int total, started, released;

/* Nothing else is due, so the loop is asleep in the kernel when the thread acts. */
SCENARIO_LOOP(plain_thread_ends_a_wait, WAITS)
{
    wait_prepare(variant);
    pthread_t thread = thread_start(wait_satisfy, variant);
    EXPECT_OK(wait_call(variant));
    thread_join(thread);
}

static void *run_role(void *role)
{
    (*(void (**)(int))role)(3);
    return NULL;
}

static void (*role)(int);

static void play_on_another_loop(int number)
{
    co_task_t task;
    (void)number;
    EXPECT_OK(co_spawn(&task, NULL, run_role, &role));
    EXPECT_OK(co_join(task, NULL));
}

enum { PARTY = 4, ROUNDS = 200 };

/* Runs fn(0) and fn(1) on tasks here, fn(2) on a plain thread, and fn(3) on another loop's task. */
static void run_mixed_party(void (*fn)(int))
{
    role = fn;
    EXPECT_OK(pthread_barrier_init(&barrier, NULL, PARTY));
    pthread_t plain = thread_start(fn, 2), other = thread_start(play_on_another_loop, 0);
    actors_run(2, fn);
    thread_join(plain);
    thread_join(other);
}

enum { MUTEX, RECURSIVE_MUTEX, RWLOCK, SEMAPHORE, LOCKS };
static int lock_kind;

static void lock(void)
{
    EXPECT_OK(lock_kind == SEMAPHORE ? sem_wait(&sem)
              : lock_kind == RWLOCK  ? pthread_rwlock_wrlock(&rwlock)
                                     : pthread_mutex_lock(&mutex));
}

static void unlock(void)
{
    EXPECT_OK(lock_kind == SEMAPHORE ? sem_post(&sem)
              : lock_kind == RWLOCK  ? pthread_rwlock_unlock(&rwlock)
                                     : pthread_mutex_unlock(&mutex));
}

static void make_lock(int kind)
{
    lock_kind = kind;
    if (kind == RECURSIVE_MUTEX)
        mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    EXPECT_OK(sem_init(&sem, 0, 1));
}

static void count_under_lock(int number)
{
    (void)number;
    pthread_barrier_wait(&barrier);
    for (int round = 0; round < ROUNDS; round++) {
        lock();
        int before = total;
        if (round % 8 == 0)
            EXPECT_OK(usleep(10));
        total = before + 1;
        unlock();
    }
}

SCENARIO_LOOP(lock_excludes_tasks_and_threads, LOCKS)
{
    make_lock(variant);
    run_mixed_party(count_under_lock);
    EXPECT_EQ(total, PARTY * ROUNDS);
}

static void hold_until_released(int number)
{
    (void)number;
    lock();
    count_add(&started, 1);
    await_count(&released, 1);
    unlock();
}

static void release(int amount)
{
    count_add(&released, amount);
}

SCENARIO_LOOP(lock_held_by_a_thread_parks_a_task, LOCKS)
{
    make_lock(variant);
    pthread_t holder = thread_start(hold_until_released, 0);
    await_count(&started, 1);
    cue(release, 1);
    PARKS((lock(), 0));
    unlock();
    thread_join(holder);
}

SCENARIO_LOOP(unlock_with_hooks_off_wakes_a_task, LOCKS)
{
    make_lock(variant);
    release(1);
    co_disable_hook_sys();
    lock();
    actor_t waiter = actor_start(hold_until_released, 0);
    EXPECT_OK(co_sleep(CO_MSEC(2)));
    EXPECT_EQ(started, 0);
    unlock();
    actor_join(waiter);
}

static void take_turns(int number)
{
    EXPECT_OK(pthread_mutex_lock(&mutex));
    for (int round = 0; round < ROUNDS / 4; round++) {
        while (total % PARTY != number)
            EXPECT_OK(pthread_cond_wait(&cond, &mutex));
        total++;
        EXPECT_OK(pthread_cond_broadcast(&cond));
    }
    EXPECT_OK(pthread_mutex_unlock(&mutex));
}

SCENARIO(cond_passes_a_turn_among_tasks_and_threads)
{
    run_mixed_party(take_turns);
    EXPECT_EQ(total, ROUNDS);
}

static void cross_barrier(int number)
{
    (void)number;
    for (int round = 1; round <= ROUNDS / 4; round++) {
        count_add(&total, 1);
        pthread_barrier_wait(&barrier);
        EXPECT_GE(count_add(&total, 0), round * PARTY);
    }
}

SCENARIO(barrier_joins_tasks_and_threads)
{
    run_mixed_party(cross_barrier);
}

static void initialise_slowly(void)
{
    EXPECT_OK(usleep(SHORT_US));
    total++;
}

static int first_caller;

static void use_once(int number)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_barrier_wait(&barrier);
    if (number != first_caller)
        let_others_run();
    EXPECT_OK(pthread_once(&once, initialise_slowly));
    EXPECT_EQ(total, 1);
}

SCENARIO_LOOP(once_runs_once_among_tasks_and_threads, PARTY)
{
    first_caller = variant;
    run_mixed_party(use_once);
}

static void *work_until_released(void *arg)
{
    count_add(&started, 1);
    await_count(&released, 1);
    return arg;
}

static void offload_slow_work(int number)
{
    (void)number;
    EXPECT_OK(co_offload(work_until_released, NULL, NULL));
}

static void offload_from_many(int count)
{
    actors_run(count, offload_slow_work);
}

SCENARIO(slow_offloaded_work_does_not_hold_up_file_work)
{
    actor_t crowd = actor_start(offload_from_many, 20);
    await_count(&started, 8);
    int file = temporary_file();
    send_text(file, "hello");
    EXPECT_OK(fsync(file));
    EXPECT_OK(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED));
    receive_text(MUST(reopen(file, O_RDONLY)), "hello");
    EXPECT_EQ(started, 8);
    release(1);
    actor_join(crowd);
}
