/* Usage: census computed|idle|saturated. Runs threads so, and prints what the kernel sees. */
#include <err.h>
#include <glob.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* Each count is taken again, up to so many times, until it is what it should come to. */
enum { LOOKS = 30, LOOK_USEC = 100000, HANDFUL = 5 };

static sem_t done;

static void compute(long microseconds)
{
    struct timespec from, now;
    clock_gettime(CLOCK_MONOTONIC, &from);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - from.tv_sec) * 1000000 + (now.tv_nsec - from.tv_nsec) / 1000 <
           microseconds);
}

static void *compute_once(void *microseconds)
{
    compute((long)microseconds);
    sem_post(&done);
    for (;;)
        pause();
    return NULL;
}

static void *compute_in_short_runs(void *unused)
{
    for (;; usleep(1))
        compute(30);
    return unused;
}

static void start(void *(*function)(void *), long argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, (void *)argument))
        errx(1, "cannot start a thread");
}

static void start_waiters(int count)
{
    for (int i = 0; i < count; i++)
        start(compute_once, i % 20 ? 50 : 3000);
    for (int i = 0; i < count; i++)
        sem_wait(&done);
}

/* Counts the files that match, or with `target` the links among them that point to it. */
static int files_count(const char *pattern, const char *target)
{
    glob_t files;
    int count = 0;
    if (glob(pattern, 0, NULL, &files))
        errx(1, "cannot list %s", pattern);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char link[64] = "";
        count += !target ||
                 (readlink(files.gl_pathv[i], link, sizeof link - 1) > 0 && !strcmp(link, target));
    }
    globfree(&files);
    return count;
}

static int kernel_threads(void)
{
    return files_count("/proc/self/task/*", NULL);
}

static int loops(void)
{
    return files_count("/proc/self/fd/*", "anon_inode:[eventpoll]");
}

static long wake_ups_during(unsigned microseconds)
{
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    usleep(microseconds);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_nvcsw - before.ru_nvcsw;
}

int main(int argc, char **argv)
{
    if (argc != 2 || sem_init(&done, 0, 0))
        return 2;
    if (strcmp(argv[1], "saturated") == 0) {
        for (int i = 0; i < 64; i++)
            start(compute_in_short_runs, 0);
        for (int i = 0; i < LOOKS / 2 && loops() < 2; i++)
            usleep(LOOK_USEC);
        usleep(2 * LOOK_USEC);
        printf("loops %d\n", loops());
        return 0;
    }
    start_waiters(strcmp(argv[1], "idle") == 0 ? 20 : 2000);
    for (int i = 0; i < LOOKS && kernel_threads() > HANDFUL; i++)
        usleep(LOOK_USEC);
    printf("kernel threads %d\n", kernel_threads());
    if (strcmp(argv[1], "idle") == 0) {
        usleep(5 * LOOK_USEC);
        printf("wake-ups %ld\n", wake_ups_during(1000000));
    }
    return 0;
}
