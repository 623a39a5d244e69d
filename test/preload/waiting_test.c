/* Conds, semaphores, barriers, once, and the futex beneath them. */
#include "test/preload/support.h"

#include <limits.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { THREADS = 6, ROUNDS = 50 };

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t cond;
    pthread_barrier_t barrier;
    sem_t semaphores[2];
    int turn;
    atomic_int arrivals, leaders;
} *state;
/* 1 or 2. */
static int processes;

static void make_state(int sharing)
{
    pthread_mutexattr_t mutex;
    pthread_condattr_t cond;
    pthread_barrierattr_t barrier;
    processes = sharing == PTHREAD_PROCESS_SHARED ? 2 : 1;
    state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(state != MAP_FAILED);
    pthread_mutexattr_init(&mutex);
    pthread_mutexattr_setpshared(&mutex, sharing);
    pthread_mutex_init(&state->mutex, &mutex);
    pthread_condattr_init(&cond);
    pthread_condattr_setpshared(&cond, sharing);
    pthread_cond_init(&state->cond, &cond);
    pthread_barrierattr_init(&barrier);
    pthread_barrierattr_setpshared(&barrier, sharing);
    pthread_barrier_init(&state->barrier, &barrier, THREADS * processes);
    sem_init(&state->semaphores[0], sharing, 1);
    sem_init(&state->semaphores[1], sharing, 0);
}

static thread_fn *job;

static void run_job(void)
{
    run_threads(THREADS, job);
}

/* Runs THREADS threads in this process, and as many in a child if the state is shared. */
static void run_everywhere(int sharing, thread_fn *function)
{
    make_state(sharing);
    job = function;
    pid_t child = processes == 2 ? start_child(run_job) : 0;
    run_job();
    EXPECT(!child || finish_child(child) == 0);
}

THREAD(take_turns)
{
    int place = state->arrivals++;
    pthread_mutex_lock(&state->mutex);
    for (int round = 0; round < ROUNDS; round++) {
        while (state->turn % (THREADS * processes) != place)
            EXPECT(pthread_cond_wait(&state->cond, &state->mutex) == 0);
        state->turn++;
        pthread_cond_broadcast(&state->cond);
    }
    pthread_mutex_unlock(&state->mutex);
    return NULL;
}

TEST_LOOP(a_cond_loses_no_wake_up, 2)
{
    run_everywhere(_i, take_turns);
    EXPECT(state->turn == THREADS * processes * ROUNDS);
}

THREAD(pass_token)
{
    int side = state->arrivals++ % 2;
    for (int round = 0; round < ROUNDS; round++) {
        EXPECT(sem_wait(&state->semaphores[side]) == 0);
        EXPECT(state->turn++ % 2 == side);
        sem_post(&state->semaphores[!side]);
    }
    return NULL;
}

TEST_LOOP(a_semaphore_admits_one_waiter_for_each_post, 2)
{
    run_everywhere(_i, pass_token);
    EXPECT(state->turn == THREADS * processes * ROUNDS);
}

THREAD(march)
{
    for (int round = 1; round <= ROUNDS; round++) {
        state->arrivals++;
        state->leaders += pthread_barrier_wait(&state->barrier) != 0;
        EXPECT(state->arrivals >= round * THREADS * processes);
    }
    return NULL;
}

TEST_LOOP(a_barrier_waits_for_all, 2)
{
    run_everywhere(_i, march);
    EXPECT(state->leaders == ROUNDS);
}

TEST_LOOP(timed_waits_are_not_early_on_either_clock, 4)
{
    clockid_t clock = _i / 2 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    make_state(_i % 2);
    double began = seconds_on(CLOCK_MONOTONIC);
    struct timespec end = in_ms(clock, 10);
    pthread_mutex_lock(&state->mutex);
    EXPECT(pthread_cond_clockwait(&state->cond, &state->mutex, clock, &end) == ETIMEDOUT);
    end = in_ms(clock, 10);
    EXPECT_ERROR(sem_clockwait(&state->semaphores[1], clock, &end), ETIMEDOUT);
    EXPECT(seconds_on(CLOCK_MONOTONIC) - began >= 0.02);
}

static atomic_int initialised;

static void initialise_slowly(void)
{
    sleep_ms(5);
    initialised++;
}

THREAD(initialise)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise_slowly);
    EXPECT(initialised == 1);
    return NULL;
}

TEST(once_holds_the_others_until_it_is_done)
{
    run_threads(THREADS, initialise);
}

static unsigned words[2];

static long futex(int operation, long value, long second, unsigned third)
{
    return syscall(SYS_futex, &words[0], operation | FUTEX_PRIVATE_FLAG, value, second, &words[1],
                   third);
}

THREAD(wait_on_word)
{
    EXPECT(futex(FUTEX_WAIT_BITSET, 0, 0, 1U << (long)arg) == 0);
    return NULL;
}

TEST(a_futex_checks_its_arguments)
{
    EXPECT_ERROR(futex(FUTEX_WAIT, 1, 0, 0), EAGAIN);
    EXPECT_ERROR(futex(FUTEX_WAIT, 0, (long)&(struct timespec){0, 1000}, 0), ETIMEDOUT);
    EXPECT_ERROR(futex(FUTEX_WAIT, 0, (long)&(struct timespec){0, -1}, 0), EINVAL);
    EXPECT_ERROR(futex(FUTEX_WAIT_BITSET, 0, 0, 0), EINVAL);
    EXPECT_ERROR(futex(FUTEX_CMP_REQUEUE, 1, 1, 1), EAGAIN);
    EXPECT(futex(FUTEX_WAKE, 1, 0, 0) == 0);
}

TEST(a_futex_wakes_by_bit_requeues_and_operates)
{
    pthread_t first = start(wait_on_word, (void *)0), second = start(wait_on_word, (void *)1);
    AWAIT(futex(FUTEX_WAKE_BITSET, INT_MAX, 0, 2) == 1);
    finish(second);
    AWAIT(futex(FUTEX_CMP_REQUEUE, 0, 1, 0) == 1);
    EXPECT(futex(FUTEX_WAKE, INT_MAX, 0, 0) == 0);
    EXPECT(futex(FUTEX_WAKE_OP, 1, 1, FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_EQ, 0)) == 1);
    EXPECT(words[1] == 5);
    finish(first);
}
