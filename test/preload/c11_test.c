/* <threads.h>, which glibc builds on inner names that no symbol hook sees. */
#include "test/preload/support.h"

#include <threads.h>

enum { THREADS = 5 };

static mtx_t mutex;
static cnd_t cond;
static tss_t key;
static int turn;
static atomic_int destroyed;

static void destroy(void *value UNUSED)
{
    destroyed++;
}

static void initialise(void)
{
    EXPECT(thrd_sleep(&(struct timespec){0, 2000000}, NULL) == 0);
    EXPECT(mtx_init(&mutex, mtx_timed) == thrd_success && cnd_init(&cond) == thrd_success);
    EXPECT(tss_create(&key, destroy) == thrd_success);
}

static int wait_for_turn(void *arg)
{
    static once_flag once = ONCE_FLAG_INIT;
    int place = (int)(long)arg;
    call_once(&once, initialise);
    tss_set(key, &place);
    mtx_lock(&mutex);
    while (turn != place)
        EXPECT(cnd_wait(&cond, &mutex) == thrd_success);
    thrd_yield();
    turn++;
    cnd_broadcast(&cond);
    mtx_unlock(&mutex);
    EXPECT(tss_get(key) == &place);
    thrd_exit(place);
}

TEST(c11_threads_take_turns)
{
    thrd_t threads[THREADS];
    for (long i = THREADS - 1; i >= 0; i--)
        EXPECT(thrd_create(&threads[i], wait_for_turn, (void *)i) == thrd_success);
    for (int i = 0, result; i < THREADS; i++)
        EXPECT(thrd_join(threads[i], &result) == thrd_success && result == i);
    EXPECT(turn == THREADS && destroyed == THREADS);
}

THREAD(miss_the_mutex)
{
    struct timespec soon = in_ms(CLOCK_REALTIME, 5);
    EXPECT(mtx_trylock(&mutex) == thrd_busy && mtx_timedlock(&mutex, &soon) == thrd_timedout);
    return NULL;
}

TEST(c11_waits_time_out)
{
    initialise();
    mtx_lock(&mutex);
    finish(start(miss_the_mutex, NULL));
    struct timespec soon = in_ms(CLOCK_REALTIME, 5);
    EXPECT(cnd_timedwait(&cond, &mutex, &soon) == thrd_timedout);
}
