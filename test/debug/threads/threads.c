/* A program that knows nothing of corun, and aborts once its threads are blocked. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static int ends[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int started;

static void announce(const char *name)
{
    pthread_setname_np(pthread_self(), name);
    __atomic_fetch_add(&started, 1, __ATOMIC_SEQ_CST);
}

static void *read_pipe(void *unused)
{
    char byte;
    announce("reader");
    return read(ends[0], &byte, 1) ? unused : &started;
}

static void *lock_mutex(void *unused)
{
    announce("locker");
    return pthread_mutex_lock(&mutex) ? unused : &started;
}

int main(void)
{
    pthread_t thread;
    if (pipe(ends) || pthread_mutex_lock(&mutex) ||
        pthread_create(&thread, NULL, read_pipe, NULL) ||
        pthread_create(&thread, NULL, lock_mutex, NULL))
        return 1;
    do
        usleep(100 * 1000);
    while (__atomic_load_n(&started, __ATOMIC_SEQ_CST) < 2);
    abort();
}
