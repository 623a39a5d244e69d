/* A thread's deadline ends an ordinary call. */
#include "co_routine.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *oversleep(void *unused)
{
    if (!co_set_deadline(co_now() + CO_MSEC(1), NULL) && usleep(600000000) && errno == ETIMEDOUT)
        puts("timed out");
    return unused;
}

int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, oversleep, NULL) || pthread_join(thread, NULL);
}
