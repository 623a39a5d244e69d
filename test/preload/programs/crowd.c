/* Usage: crowd COUNT. Has COUNT threads alive at once, and prints how many the kernel sees. */
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_barrier_t barrier;

static void *attend(void *arg)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return arg;
}

static void print_kernel_threads(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        err(1, "/proc/self/status");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "Threads:", 8) == 0)
            printf("kernel threads %d\n", atoi(line + 8));
    fclose(status);
}

int main(int argc, char **argv)
{
    static pthread_t threads[50000];
    long count = argc == 2 ? atol(argv[1]) : 0;
    if (count < 1 || count > (long)(sizeof threads / sizeof *threads))
        errx(1, "bad count");
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    pthread_barrier_init(&barrier, NULL, count + 1);

    for (long i = 0; i < count; i++) {
        errno = pthread_create(&threads[i], &attributes, attend, (void *)i);
        if (errno)
            err(1, "thread %ld", i);
    }
    pthread_barrier_wait(&barrier);
    print_kernel_threads();
    pthread_barrier_wait(&barrier);
    for (long i = 0; i < count; i++) {
        void *result;
        if (pthread_join(threads[i], &result) || result != (void *)i)
            errx(1, "thread %ld gave a wrong result", i);
    }
    return 0;
}
