/* Many threads that wait for the same kind of thing. corun/growth_test.c counts their switches. */
#include "test/preload/support.h"

enum { THREADS = 200, SECOND_NS = 1000000000 };

static pthread_mutex_t mutex;
static atomic_int arrived, served;

THREAD(lock_in_order)
{
    arrived++;
    EXPECT(pthread_mutex_lock(&mutex) == 0);
    served++;
    sched_yield();
    EXPECT(pthread_mutex_unlock(&mutex) == 0);
    return NULL;
}

TEST_LOOP(a_lock_with_priority_inheritance_goes_to_its_waiters_first, 2)
{
    pthread_t threads[THREADS];
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutexattr_setrobust(&attributes, _i ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
    EXPECT(pthread_mutex_init(&mutex, &attributes) == 0 && pthread_mutex_lock(&mutex) == 0);
    arrived = served = 0;
    for (int i = 0; i < THREADS; i++)
        threads[i] = start(lock_in_order, NULL);
    AWAIT(arrived == THREADS);
    sleep_ms(SETTLE_MS);
    EXPECT(pthread_mutex_unlock(&mutex) == 0 && pthread_mutex_lock(&mutex) == 0);
    EXPECT(served > 0 && pthread_mutex_unlock(&mutex) == 0);
    for (int i = 0; i < THREADS; i++)
        finish(threads[i]);
}

static struct timespec first_expiry;
static long spacing_ns;

THREAD(wait_for_own_timer)
{
    timer_t timer;
    siginfo_t info;
    sigset_t set = set_of(SIGRTMIN);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = SIGRTMIN,
                             .sigev_value.sival_ptr = arg,
                             ._sigev_un._tid = gettid()};
    long nanoseconds = first_expiry.tv_nsec + (long)arg * spacing_ns;
    struct itimerspec once = {
        .it_value = {first_expiry.tv_sec + nanoseconds / SECOND_NS, nanoseconds % SECOND_NS}};
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    EXPECT(timer_settime(timer, TIMER_ABSTIME, &once, NULL) == 0);
    EXPECT(sigwaitinfo(&set, &info) == SIGRTMIN && info.si_value.sival_ptr == arg);
    EXPECT(timer_delete(timer) == 0);
    return NULL;
}

/* The timers expire all at once, or one by one. */
TEST_LOOP(each_of_many_threads_waits_for_a_timer_of_its_own, 2)
{
    first_expiry = in_ms(CLOCK_MONOTONIC, 100);
    spacing_ns = _i * 500000L;
    mask(SIG_BLOCK, SIGRTMIN);
    run_threads(THREADS, wait_for_own_timer);
}
