/* Conds, semaphores, barriers, once and join. */
#include "test/differential/scenario.h"

#include <semaphore.h>
#include <sys/mman.h>
#include <threads.h>

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static int tickets, waiting;

static void offer(int count)
{
    EXPECT_OK(pthread_mutex_lock(&mutex));
    tickets += count;
    EXPECT_OK(count == 1 ? pthread_cond_signal(&cond) : pthread_cond_broadcast(&cond));
    EXPECT_OK(pthread_mutex_unlock(&mutex));
}

static void take_ticket(int number)
{
    EXPECT_OK(pthread_mutex_lock(&mutex));
    while (tickets == 0) {
        EXPECT_OK(number % 2 ? pthread_cond_timedwait(&cond, &mutex, in_ms(CLOCK_REALTIME, LONG_MS))
                             : pthread_cond_wait(&cond, &mutex));
    }
    tickets--;
    EXPECT_OK(pthread_mutex_unlock(&mutex));
}

SCENARIO(cond_signals_and_broadcasts_wake_waiters)
{
    cue(offer, 1);
    cue(offer, 1);
    cue(offer, 6);
    PARKS((actors_run(8, take_ticket), 0));
    EXPECT_EQ(tickets, 0);
    EXPECT_OK(pthread_cond_destroy(&cond));
}

SCENARIO_LOOP(cond_times_out_on_its_clock_and_holds_the_mutex_again, 3)
{
    clockid_t clock = variant ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    pthread_condattr_t attr;
    EXPECT_OK(pthread_condattr_init(&attr));
    EXPECT_OK(pthread_condattr_setclock(&attr, variant == 1 ? CLOCK_MONOTONIC : CLOCK_REALTIME));
    EXPECT_OK(pthread_cond_init(&cond, &attr));
    EXPECT_OK(pthread_cond_signal(&cond));
    EXPECT_EQ(pthread_cond_wait(&cond, &mutex), EPERM);
    EXPECT_OK(pthread_mutex_lock(&mutex));
    EXPECT_EQ(pthread_cond_timedwait(&cond, &mutex, &(struct timespec){0, -1}), EINVAL);
    EXPECT_EQ(PARKS_FOR(SHORT_MS,
                        variant == 2
                            ? pthread_cond_clockwait(&cond, &mutex, clock, in_ms(clock, SHORT_MS))
                            : pthread_cond_timedwait(&cond, &mutex, in_ms(clock, SHORT_MS))),
              ETIMEDOUT);
    EXPECT_OK(pthread_mutex_unlock(&mutex));
}

static pthread_cond_t *doomed;

static void wait_on_doomed(int number)
{
    (void)number;
    EXPECT_OK(pthread_mutex_lock(&mutex));
    count_add(&waiting, 1);
    while (doomed)
        EXPECT_OK(pthread_cond_wait(doomed, &mutex));
    EXPECT_OK(pthread_mutex_unlock(&mutex));
}

static void broadcast_and_unmap(int waiters)
{
    await_count(&waiting, waiters);
    EXPECT_OK(pthread_mutex_lock(&mutex));
    EXPECT_OK(pthread_cond_broadcast(doomed));
    EXPECT_OK(pthread_cond_destroy(doomed));
    EXPECT_OK(munmap(doomed, sizeof *doomed));
    doomed = NULL;
    EXPECT_OK(pthread_mutex_unlock(&mutex));
}

static void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

SCENARIO(cond_can_be_freed_right_after_a_broadcast)
{
    doomed = shared_memory(sizeof *doomed);
    EXPECT_OK(pthread_cond_init(doomed, NULL));
    cue(broadcast_and_unmap, 3);
    PARKS((actors_run(3, wait_on_doomed), 0));
}

static sem_t *sem;

static void make_semaphore(int between_processes)
{
    sem = shared_memory(sizeof *sem);
    EXPECT_OK(sem_init(sem, between_processes, 0));
}

static void post(int count)
{
    while (count--)
        EXPECT_OK(sem_post(sem));
}

static void take_unit(int number)
{
    static const struct timespec far_future = {INT32_MAX, 0};
    EXPECT_OK(number % 2 ? sem_timedwait(sem, &far_future) : sem_wait(sem));
}

SCENARIO(semaphore_wakes_one_waiter_a_post)
{
    int value = -1;
    make_semaphore(0);
    cue(post, 1);
    cue(post, 5);
    PARKS((actors_run(5, take_unit), 0));
    EXPECT_OK(sem_getvalue(sem, &value));
    EXPECT_EQ(value, 1);
}

SCENARIO(semaphore_times_out)
{
    clockid_t clock = CLOCK_MONOTONIC;
    make_semaphore(0);
    EXPECT_FAILS(sem_trywait(sem), EAGAIN);
    EXPECT_FAILS(sem_timedwait(sem, &(struct timespec){0, -1}), EINVAL);
    EXPECT_FAILS(PARKS_FOR(SHORT_MS, sem_timedwait(sem, in_ms(CLOCK_REALTIME, SHORT_MS))),
                 ETIMEDOUT);
    EXPECT_FAILS(PARKS_FOR(SHORT_MS, sem_clockwait(sem, clock, in_ms(clock, SHORT_MS))), ETIMEDOUT);
}

static void post_on_request(int fd)
{
    receive_text(fd, "post");
    post(1);
}

SCENARIO(semaphore_is_posted_by_another_process)
{
    link_t link = link_open(PIPE);
    make_semaphore(1);
    pid_t child = child_start(post_on_request, link.in);
    cue_write(link.out, "post");
    EXPECT_OK(PARKS(sem_wait(sem)));
    child_join(child);
}

enum { PARTY = 5, ROUNDS = 20 };
static pthread_barrier_t barrier;
static int arrivals, serials;

static void cross_barrier(int number)
{
    (void)number;
    for (int round = 1; round <= ROUNDS; round++) {
        count_add(&arrivals, 1);
        int result = pthread_barrier_wait(&barrier);
        EXPECT(result == 0 || result == PTHREAD_BARRIER_SERIAL_THREAD);
        count_add(&serials, result != 0);
        EXPECT_GE(count_add(&arrivals, 0), round * PARTY);
    }
}

SCENARIO(barrier_holds_everyone_until_the_last_arrives)
{
    EXPECT_OK(pthread_barrier_init(&barrier, NULL, PARTY));
    actors_run(PARTY, cross_barrier);
    EXPECT_EQ(serials, ROUNDS);
    EXPECT_OK(pthread_barrier_destroy(&barrier));
}

static int initialised;

static void initialise_slowly(void)
{
    let_others_run();
    initialised++;
}

static void use_once(int number)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)number;
    EXPECT_OK(pthread_once(&once, initialise_slowly));
    EXPECT_EQ(initialised, 1);
}

SCENARIO(once_holds_others_while_its_function_waits)
{
    actors_run(5, use_once);
}

static mtx_t c11_mutex;
static cnd_t c11_cond;

static void meet_in_c11(int number)
{
    static once_flag once = ONCE_FLAG_INIT;
    (void)number;
    call_once(&once, initialise_slowly);
    EXPECT_EQ(mtx_lock(&c11_mutex), thrd_success);
    let_others_run();
    if (++arrivals == PARTY)
        EXPECT_EQ(cnd_broadcast(&c11_cond), thrd_success);
    while (arrivals < PARTY)
        EXPECT_EQ(cnd_wait(&c11_cond, &c11_mutex), thrd_success);
    EXPECT_EQ(mtx_unlock(&c11_mutex), thrd_success);
}

SCENARIO(c11_locks_park)
{
    EXPECT(mtx_init(&c11_mutex, mtx_plain) == thrd_success && cnd_init(&c11_cond) == thrd_success);
    actors_run(PARTY, meet_in_c11);
    EXPECT_EQ(initialised, 1);
}

static void *end_after_a_post(void *result)
{
    take_unit(0);
    return result;
}

SCENARIO_LOOP(join_waits_for_a_thread, 2)
{
    pthread_t thread;
    void *result = NULL;
    make_semaphore(0);
    EXPECT_OK(pthread_create(&thread, NULL, end_after_a_post, &tickets));
    EXPECT_EQ(pthread_tryjoin_np(thread, &result), EBUSY);
    EXPECT_EQ(
        PARKS_FOR(SHORT_MS, pthread_timedjoin_np(thread, &result, in_ms(CLOCK_REALTIME, SHORT_MS))),
        ETIMEDOUT);
    cue(post, 1);
    EXPECT_OK(PARKS(variant ? pthread_clockjoin_np(thread, &result, CLOCK_MONOTONIC,
                                                   in_ms(CLOCK_MONOTONIC, LONG_MS))
                            : pthread_join(thread, &result)));
    EXPECT(result == &tickets);
    /* AddressSanitizer ends a program that tries this. */
    if (!__has_feature(address_sanitizer))
        EXPECT_EQ(pthread_join(pthread_self(), NULL), EDEADLK);
}
