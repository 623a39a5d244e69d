#include "test/reentry/ways.h"

#include "test/hooks/lifecycle/require.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { HOLD_MICROSECONDS = 10000, MANY_CALLS = 200 };

_Atomic int way_prolonged;

static sem_t holding, asked;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinlock;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static int word, ends[2], replies[2];
static char page[4096];

static void hold(void)
{
    sem_post(&holding);
    sem_wait(&asked);
    do
        usleep(HOLD_MICROSECONDS);
    while (way_prolonged);
}

/* Holds everything that a way waits for, until some time after it has been asked for. */
static void *rival(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    pthread_spin_lock(&spinlock);
    pthread_once(&once, hold);
    pthread_spin_unlock(&spinlock);
    pthread_rwlock_unlock(&rwlock);
    pthread_mutex_unlock(&mutex);
    __atomic_store_n(&word, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    REQUIRE(read(ends[0], page, sizeof page) == sizeof page);
    REQUIRE(write(replies[1], "x", 1) == 1);
    return unused;
}

static void lock_mutex(void)
{
    REQUIRE(pthread_mutex_lock(&mutex) == 0);
}

static void lock_rwlock(void)
{
    REQUIRE(pthread_rwlock_rdlock(&rwlock) == 0);
}

static void lock_spinlock(void)
{
    REQUIRE(pthread_spin_lock(&spinlock) == 0);
}

static void await_once(void)
{
    REQUIRE(pthread_once(&once, hold) == 0);
}

static void await_futex(void)
{
    while (!__atomic_load_n(&word, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void write_to_full_pipe(void)
{
    REQUIRE(write(ends[1], "x", 1) == 1);
}

static void read_socket(void)
{
    REQUIRE(read(replies[0], &(char){0}, 1) == 1);
}

static void poll_socket(void)
{
    REQUIRE(poll(&(struct pollfd){replies[0], POLLIN, 0}, 1, -1) == 1);
}

static void yield(void)
{
    sched_yield();
}

static void nap(void)
{
    REQUIRE(usleep(1000) == 0);
}

static void write_often(void)
{
    int fd = memfd_create("profile", 0);
    for (int i = 0; i < MANY_CALLS; i++)
        REQUIRE(write(fd, "x", 1) == 1);
    close(fd);
}

/* A helper may finish this call or the next before the caller has parked. */
static void sync_file(void)
{
    int fd = memfd_create("profile", 0);
    do
        REQUIRE(fsync(fd) == 0);
    while (way_prolonged);
    close(fd);
}

static void look_up(void)
{
    do {
        struct addrinfo *found;
        REQUIRE(getaddrinfo("localhost", NULL, NULL, &found) == 0);
        freeaddrinfo(found);
    } while (way_prolonged);
}

static void (*const ways[WAYS])(void) = {
    lock_mutex, lock_rwlock, lock_spinlock, await_once, await_futex, write_to_full_pipe, yield,
    nap,        write_often, sync_file,     look_up,    read_socket, poll_socket};

void way_prepare(void)
{
    REQUIRE(pipe(ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, replies) == 0);
    for (int room = fcntl(ends[1], F_SETPIPE_SZ, 1); room > 0; room -= sizeof page)
        REQUIRE(write(ends[1], page, sizeof page) == sizeof page);
    sem_init(&holding, 0, 0);
    sem_init(&asked, 0, 0);
    pthread_spin_init(&spinlock, 0);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, rival, NULL) == 0);
    sem_wait(&holding);
}

void way_wait(int way)
{
    sem_post(&asked);
    ways[way]();
}
