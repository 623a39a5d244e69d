/* Many tasks at one of libc's locks: each gets its turn, and the cost follows their number. */
#include "test/hooks/hooks.h"

#include <dirent.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    MUTEX,
    RECURSIVE_MUTEX,
    TRIED_MUTEX,
    SPIN_LOCK,
    SEMAPHORE,
    STREAM,
    RWLOCK,
    WRITER_FIRST_RWLOCK,
    LOCKS
};
enum { WRITING, READING };

static int kind;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin_lock;
static sem_t semaphore;
static FILE *stream;
static int started, served;

static void make_lock(int wanted)
{
    kind = wanted;
    if (kind == RECURSIVE_MUTEX)
        mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    if (kind == WRITER_FIRST_RWLOCK)
        rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    EXPECT_OK(pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE));
    EXPECT_OK(sem_init(&semaphore, 0, 1));
    EXPECT(stream = fdopen(link_open(PIPE).out, "w"));
}

static void lock(int mode)
{
    if (kind == STREAM)
        flockfile(stream);
    else if (kind >= RWLOCK)
        EXPECT_OK((mode == READING ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&rwlock));
    else if (kind == SEMAPHORE)
        EXPECT_OK(sem_wait(&semaphore));
    else if (kind == SPIN_LOCK)
        EXPECT_OK(pthread_spin_lock(&spin_lock));
    else if (kind != TRIED_MUTEX || pthread_mutex_trylock(&mutex))
        EXPECT_OK(pthread_mutex_lock(&mutex));
}

static void unlock(void)
{
    if (kind == STREAM)
        funlockfile(stream);
    else
        EXPECT_OK(kind >= RWLOCK      ? pthread_rwlock_unlock(&rwlock)
                  : kind == SEMAPHORE ? sem_post(&semaphore)
                  : kind == SPIN_LOCK ? pthread_spin_unlock(&spin_lock)
                                      : pthread_mutex_unlock(&mutex));
}

static void use_once(int number)
{
    count_add(&started, 1);
    lock(number % 2);
    co_sched_yield();
    served++;
    unlock();
}

/* The variants are each lock with a writer against a writer, a reader, and the other way round. */
SCENARIO_LOOP(task_that_relocks_lets_a_waiter_in, 3 * LOCKS)
{
    int own_mode = variant / LOCKS == 2 ? READING : WRITING;
    make_lock(variant % LOCKS);
    bool nests = kind == RECURSIVE_MUTEX || kind == STREAM || (kind == RWLOCK && own_mode);
    lock(own_mode);
    actor_t waiter = actor_start(use_once, variant / LOCKS == 1 ? READING : WRITING);
    for (int round = 0; !served; round++) {
        EXPECT_LT(round, 20);
        EXPECT_OK(usleep(1000));
        if (nests) {
            lock(own_mode);
            unlock();
        }
        unlock();
        lock(own_mode);
    }
    unlock();
    actor_join(waiter);
}

static uint64_t switches(void)
{
    co_loop_stats_t stats;
    EXPECT_OK(co_eventloop_stats(co_get_epoll_ct(), &stats));
    return stats.switches;
}

enum { CROWD = 500 };
static actor_t crowd[CROWD];

static void crowd_start(void (*fn)(int))
{
    for (int i = 0; i < CROWD; i++)
        crowd[i] = actor_start(fn, i);
    await_count(&started, CROWD);
}

static void crowd_join(void)
{
    for (int i = 0; i < CROWD; i++)
        actor_join(crowd[i]);
    EXPECT_EQ(served, CROWD);
}

SCENARIO_LOOP(serving_a_crowd_takes_a_few_switches_each, LOCKS)
{
    make_lock(variant);
    lock(WRITING);
    crowd_start(use_once);
    uint64_t before = switches();
    unlock();
    crowd_join();
    EXPECT_LT(switches() - before, 30 * CROWD);
}

static int held, released;

static void hold_until_released(int mode)
{
    lock(mode);
    count_add(&held, 1);
    await_count(&released, 1);
    unlock();
}

SCENARIO_LOOP(only_one_of_a_crowd_polls_a_lock_that_a_thread_holds, LOCKS)
{
    make_lock(variant);
    pthread_t holder = thread_start(hold_until_released, WRITING);
    await_count(&held, 1);
    crowd_start(use_once);
    uint64_t before = switches();
    EXPECT_OK(usleep(30000));
    EXPECT_LT(switches() - before, CROWD);
    count_add(&released, 1);
    crowd_join();
    thread_join(holder);
}

static sem_t semaphores[CROWD];

static void take_own_unit(int number)
{
    count_add(&started, 1);
    EXPECT_OK(sem_wait(&semaphores[number / 2]));
    served++;
}

SCENARIO(waiters_at_many_locks_are_told_apart)
{
    for (int i = 0; i < CROWD / 2; i++)
        EXPECT_OK(sem_init(&semaphores[i], 0, 0));
    crowd_start(take_own_unit);
    for (int i = 0; i < CROWD; i++) {
        int number = i * 7 % (CROWD / 2);
        EXPECT_OK(sem_post(&semaphores[number]));
        actor_join(crowd[2 * number + i / (CROWD / 2)]);
        EXPECT_EQ(served, i + 1);
    }
}

static pthread_barrier_t *barrier;

static void pass_barrier(int number)
{
    (void)number;
    count_add(&started, 1);
    EXPECT_OK(pthread_barrier_wait(barrier));
    count_add(&served, 1);
}

static int kernel_threads(void)
{
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    EXPECT(threads);
    for (struct dirent *entry; (entry = readdir(threads));)
        count += entry->d_name[0] != '.';
    EXPECT_OK(closedir(threads));
    return count;
}

static void make_barrier(int sharing, unsigned count)
{
    pthread_barrierattr_t attr;
    barrier =
        mmap(NULL, sizeof *barrier, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(barrier != MAP_FAILED);
    EXPECT_OK(pthread_barrierattr_init(&attr));
    EXPECT_OK(pthread_barrierattr_setpshared(&attr, sharing));
    EXPECT_EQ(pthread_barrier_init(barrier, &attr, 0), EINVAL);
    EXPECT_OK(pthread_barrier_init(barrier, &attr, count));
}

SCENARIO(barrier_takes_no_thread_and_can_be_freed_by_the_last_to_arrive)
{
    skip_unless(!runner_uses_threads(), "a process whose threads are the kernel's");
    int before = kernel_threads();
    make_barrier(PTHREAD_PROCESS_PRIVATE, CROWD + 1);
    crowd_start(pass_barrier);
    EXPECT_EQ(kernel_threads(), before);
    EXPECT_EQ(served, 0);
    EXPECT_EQ(pthread_barrier_wait(barrier), PTHREAD_BARRIER_SERIAL_THREAD);
    EXPECT_OK(pthread_barrier_destroy(barrier));
    EXPECT_OK(munmap(barrier, sizeof *barrier));
    crowd_join();
}

static void wake_many_futexes(int number)
{
    static uint32_t words[8192];
    (void)number;
    for (int i = 0; i < COUNT(words); i++)
        syscall(SYS_futex, &words[i], FUTEX_WAKE_PRIVATE, 1);
}

SCENARIO(wakes_from_a_signal_handler_do_not_open_a_barrier)
{
    make_barrier(PTHREAD_PROCESS_PRIVATE, 2);
    actor_t first = actor_start(pass_barrier, 0);
    await_parked(first);
    handle_signal(SIGUSR1, wake_many_futexes);
    EXPECT_OK(raise(SIGUSR1));
    EXPECT_OK(usleep(SHORT_US));
    EXPECT_EQ(served, 0);
    EXPECT_EQ(pthread_barrier_wait(barrier), PTHREAD_BARRIER_SERIAL_THREAD);
    actor_join(first);
}

static void meet_at_barrier(int number)
{
    (void)number;
    int result = pthread_barrier_wait(barrier);
    EXPECT(result == 0 || result == PTHREAD_BARRIER_SERIAL_THREAD);
}

static void forbid_new_threads(void)
{
    pthread_attr_t too_large;
    EXPECT_OK(pthread_attr_init(&too_large));
    EXPECT_OK(pthread_attr_setstacksize(&too_large, (size_t)1 << 60));
    EXPECT_OK(pthread_setattr_default_np(&too_large));
}

static void meet_often(int number)
{
    if (number < 0)
        co_disable_hook_sys();
    for (int round = 0; round < 10; round++)
        meet_at_barrier(0);
}

SCENARIO_LOOP(barrier_is_shared_with_another_process, 2)
{
    make_barrier(PTHREAD_PROCESS_SHARED, 3);
    pid_t child = child_start(meet_often, -1);
    if (variant)
        forbid_new_threads();
    actors_run(2, meet_often);
    child_join(child);
}

static void *use_mutex(void *unused)
{
    use_once(WRITING);
    return unused;
}

/* The first waiter is on a thread that the child lacks, and the second is one that it keeps. */
TEST(forked_child_does_not_queue_behind_a_waiter_that_it_lacks)
{
    co_workers_t *workers;
    co_task_t lacked, kept;
    EXPECT_OK(pthread_mutex_lock(&mutex));
    EXPECT_OK(co_workers_create(&workers, 1));
    EXPECT_OK(co_workers_spawn(workers, &lacked, NULL, use_mutex, NULL));
    while (!count_add(&started, 0))
        EXPECT_OK(co_sleep(CO_MSEC(1)));
    EXPECT_OK(co_sleep(CO_MSEC(SHORT_MS)));
    EXPECT_OK(co_spawn(&kept, NULL, use_mutex, NULL));
    EXPECT_OK(co_sleep(CO_MSEC(1)));
    pid_t child = MUST(fork());
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    EXPECT_OK(co_join(kept, NULL));
    if (!child)
        _exit(0);
    child_join(child);
    EXPECT_OK(co_join(lacked, NULL));
    EXPECT_OK(co_workers_destroy(workers));
}

static void pass_then_post(int number)
{
    meet_at_barrier(number);
    let_others_run();
    EXPECT_OK(sem_post(&semaphore));
}

static void await_post(int number)
{
    (void)number;
    EXPECT_OK(sem_wait(&semaphore));
}

SCENARIO_LOOP(barrier_and_join_let_others_run_when_no_helper_can_start, 2)
{
    make_barrier(variant ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE, 2);
    EXPECT_OK(sem_init(&semaphore, 0, 0));
    pthread_t thread = thread_start(await_post, 0);
    forbid_new_threads();
    actor_t other = actor_start(pass_then_post, 0);
    meet_at_barrier(0);
    EXPECT_OK(pthread_join(thread, NULL));
    actor_join(other);
}
