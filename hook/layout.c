#include "hook/layout.h"

#include "base/real.h"
#include "base/sys.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>

struct layout layout = {.once_done = -1};

union probe {
    pthread_mutex_t mutex;
    pthread_cond_t cond;
    pthread_rwlock_t rwlock;
    sem_t semaphore;
    uint8_t bytes[sizeof(pthread_rwlock_t)];
};

/* Two objects that were made alike but for one attribute must differ in just one byte. */
static struct layout_flag flag_find(union probe without, union probe with)
{
    struct layout_flag flag = {0};
    for (size_t i = 0; i < sizeof with.bytes; i++) {
        uint8_t mask = without.bytes[i] ^ with.bytes[i];
        if (mask && flag.mask)
            return (struct layout_flag){0};
        if (mask)
            flag = (struct layout_flag){i, mask, with.bytes[i] & mask};
    }
    return flag;
}

static union probe cond_made(int sharing, clockid_t clock)
{
    union probe probe = {.bytes = {0}};
    pthread_condattr_t attr;
    pthread_condattr_init(&attr);
    pthread_condattr_setpshared(&attr, sharing);
    pthread_condattr_setclock(&attr, clock);
    pthread_cond_init(&probe.cond, &attr);
    return probe;
}

static union probe semaphore_made(int sharing)
{
    union probe probe = {.bytes = {0}};
    sem_init(&probe.semaphore, sharing, 0);
    return probe;
}

static union probe rwlock_made(int sharing, int kind)
{
    union probe probe = {.bytes = {0}};
    pthread_rwlockattr_t attr;
    pthread_rwlockattr_init(&attr);
    pthread_rwlockattr_setpshared(&attr, sharing);
    pthread_rwlockattr_setkind_np(&attr, kind);
    pthread_rwlock_init(&probe.rwlock, &attr);
    return probe;
}

static void flags_learn(void)
{
    const int private = PTHREAD_PROCESS_PRIVATE, shared = PTHREAD_PROCESS_SHARED;
    union probe cond = cond_made(private, CLOCK_REALTIME);
    layout.cond_shared = flag_find(cond, cond_made(shared, CLOCK_REALTIME));
    layout.cond_monotonic = flag_find(cond, cond_made(private, CLOCK_MONOTONIC));
    layout.semaphore_shared = flag_find(semaphore_made(private), semaphore_made(shared));
    union probe rwlock = rwlock_made(private, PTHREAD_RWLOCK_DEFAULT_NP);
    layout.rwlock_shared = flag_find(rwlock, rwlock_made(shared, PTHREAD_RWLOCK_DEFAULT_NP));
    layout.rwlock_prefers_writers =
        flag_find(rwlock, rwlock_made(private, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP));
}

/* The kind is read after a first lock, since lock elision adds a bit to it then. */
static int mutex_kind(int sharing, int type)
{
    pthread_mutex_t mutex;
    pthread_mutexattr_t attr;
    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, sharing);
    if (type >= 0)
        pthread_mutexattr_settype(&attr, type);
    pthread_mutex_init(&mutex, &attr);
    REAL(pthread_mutex_lock)(&mutex);
    REAL(pthread_mutex_unlock)(&mutex);
    int kind = mutex.__data.__kind;
    pthread_mutex_destroy(&mutex);
    return kind;
}

static bool mutex_check(pthread_mutex_t mutex)
{
    uint32_t mark = UINT32_MAX;
    if (REAL(pthread_mutex_lock)(&mutex))
        return false;
    bool fits = mutex.__data.__owner == sys(gettid, 0) && !mutex.__data.__spins;
    if (fits)
        memcpy(&mutex.__data.__spins, &mark, sizeof mark);
    return !REAL(pthread_mutex_unlock)(&mutex) && fits && !mutex.__data.__owner &&
           !memcmp(&mutex.__data.__spins, &mark, sizeof mark) && !pthread_mutex_destroy(&mutex);
}

static bool rwlock_check(void)
{
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    bool unused = true;
    for (int writing = 0; writing < 2; writing++) {
        if ((writing ? REAL(pthread_rwlock_wrlock) : REAL(pthread_rwlock_rdlock))(&lock))
            return false;
        unused &= !lock.__data.__pad2;
        REAL(pthread_rwlock_unlock)(&lock);
        unused &= !lock.__data.__pad2;
    }
    return !pthread_rwlock_destroy(&lock) && unused;
}

static bool barrier_check(void)
{
    pthread_barrier_t barrier;
    const struct libc_barrier *seen = (const void *)&barrier;
    if (REAL(pthread_barrier_init)(&barrier, NULL, 1))
        return false;
    for (int i = 0; i < 2; i++)
        REAL(pthread_barrier_wait)(&barrier);
    bool fits =
        seen->arrived == 2 && seen->released == 2 && seen->count == 1 && seen->departed == 2;
    return !REAL(pthread_barrier_destroy)(&barrier) && fits && seen->departed == INT32_MAX;
}

static void do_nothing(void)
{
}

__attribute__((constructor(101))) static void layout_learn(void)
{
    flags_learn();
    layout.mutex_plain_bits = mutex_kind(PTHREAD_PROCESS_PRIVATE, -1) |
                              mutex_kind(PTHREAD_PROCESS_PRIVATE, PTHREAD_MUTEX_NORMAL) |
                              mutex_kind(PTHREAD_PROCESS_SHARED, PTHREAD_MUTEX_ADAPTIVE_NP);
    layout.mutex_takes_tag = mutex_check((pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP) &&
                             mutex_check((pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP);
    layout.rwlock_takes_tag = rwlock_check();
    layout.barrier_is_known = barrier_check();
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REAL(pthread_once)(&once, do_nothing);
    layout.once_done = once;
}
