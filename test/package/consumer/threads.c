/* A program that knows nothing of corun says what its thread is, and then runs its arguments. */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

/* The kernel's ids end at 2^22, and the threads library invents larger ones. */
static void *report(void *unused)
{
    puts(gettid() > 1 << 22 ? "a coroutine" : "a kernel thread");
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, report, NULL) || pthread_join(thread, NULL) || fflush(stdout))
        return 1;
    return argc > 1 ? execv(argv[1], argv + 1) : 0;
}
