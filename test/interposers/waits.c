/* Under libfaketime, relative and absolute waits last as long as they say. With -DON_THREAD the
 * waits are a thread's, for the launcher. */
#include "co_routine.h"
#include "test/hooks/lifecycle/require.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

enum { TIME_LIMIT_SECONDS = 30, WAITS = 5, WAIT_MS = 20 };

static long long now_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return CO_SEC(now.tv_sec) + now.tv_nsec;
}

static struct timespec soon_on(clockid_t clock)
{
    long long time = now_on(clock) + CO_MSEC(WAIT_MS);
    return (struct timespec){time / CO_SEC(1), time % CO_SEC(1)};
}

static void wait_in_way(int way)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
    struct timespec until = soon_on(CLOCK_REALTIME);
    sem_t semaphore;
    switch (way) {
    case 0:
        REQUIRE(usleep(WAIT_MS * 1000) == 0);
        break;
    case 1:
        REQUIRE(poll(NULL, 0, WAIT_MS) == 0);
        break;
    case 2:
        REQUIRE(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL) == 0);
        break;
    case 3:
        sem_init(&semaphore, 0, 0);
        REQUIRE(sem_timedwait(&semaphore, &until) == -1 && errno == ETIMEDOUT);
        break;
    default:
        pthread_mutex_lock(&mutex);
        while (pthread_cond_timedwait(&cond, &mutex, &until) == 0)
            continue;
        pthread_mutex_unlock(&mutex);
    }
}

/* Some builds of libfaketime ask for libc's version of this function, and so pass our hook by. */
static bool cond_wait_is_faketimes(void)
{
    Dl_info found;
    return dladdr(dlsym(RTLD_DEFAULT, "pthread_cond_timedwait"), &found) &&
           strstr(found.dli_fname, "faketime");
}

static int turns;
static bool finished;

static void *wait_in_every_way(void *is_task)
{
    for (int way = 0; way < WAITS; way++) {
        long long began = now_on(CLOCK_MONOTONIC);
        int before = turns;
        wait_in_way(way);
        REQUIRE(now_on(CLOCK_MONOTONIC) - began >= CO_MSEC(WAIT_MS - 1));
        if (is_task && turns == before && way == WAITS - 1 && cond_wait_is_faketimes())
            puts("Skipped the check that a cond's wait parks, since libfaketime calls libc's");
        else
            REQUIRE(!is_task || turns > before);
    }
    finished = true;
    return NULL;
}

int main(void)
{
    alarm(TIME_LIMIT_SECONDS);
#ifdef ON_THREAD
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, wait_in_every_way, NULL) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
#else
    REQUIRE(co_spawn(NULL, NULL, wait_in_every_way, &turns) == 0);
    for (; !finished; co_sleep(CO_MSEC(1)))
        turns++;
#endif
    return 0;
}
