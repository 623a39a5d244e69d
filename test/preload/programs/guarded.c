/* Usage: guarded old|new COUNT [VICTIM]
 * Has COUNT threads alive at once, on a kernel without MADV_GUARD_INSTALL if `old`. Each checks its
 * guard whenever it runs. Thread number VICTIM then overflows its stack. */
#include "test/guards.h"

#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/resource.h>

enum { MOST = 200000, STACK_SIZE = 64 << 10 };

static struct member {
    pthread_t thread;
    sem_t released;
} members[MOST], *victim;
static sem_t arrived;

static void require(bool condition, const char *what)
{
    if (!condition)
        errx(1, "%s", what);
}

/* The thread's descriptor is in the last page of the stack. */
static char *stack_low(void)
{
    return (char *)(pthread_self() | (getpagesize() - 1)) + 1 - STACK_SIZE;
}

__attribute__((noinline)) static int descend(int depth)
{
    volatile char frame[200];
    frame[0] = (char)depth;
    require((char *)frame > stack_low() - 1024, "an overflow went on");
    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void *attend(void *arg)
{
    struct member *self = arg;
    require(faults(stack_low() - 8) && !faults(stack_low()), "a new thread has no guard");
    sem_post(&arrived);
    sem_wait(&self->released);
    require(faults(stack_low() - 8), "a thread has lost its guard");
    if (self == victim)
        descend(0);
    return NULL;
}

static void start(long first, long count, long step)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    for (long i = first; i < count; i += step) {
        sem_init(&members[i].released, 0, 0);
        errno = pthread_create(&members[i].thread, &attributes, attend, &members[i]);
        if (errno)
            err(1, "thread %ld", i);
        sem_wait(&arrived);
    }
}

static void finish(long first, long count, long step)
{
    for (long i = first; i < count; i += step) {
        sem_post(&members[i].released);
        require(!pthread_join(members[i].thread, NULL), "a join failed");
    }
}

static long pages_mapped(void)
{
    char line[100];
    FILE *file = fopen("/proc/self/statm", "r");
    require(file && fgets(line, sizeof line, file) && !fclose(file), "no /proc/self/statm");
    return atol(line);
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? atol(argv[2]) : 0;
    require(count > 0 && count <= MOST, "bad count");
    /* A process that installs a filter itself runs on kernel threads, so this one inherits it. */
    if (strcmp(argv[1], "old") == 0) {
        argv[1] = "new";
        require(refuse_guard_advice() && !execv("/proc/self/exe", argv), "no seccomp");
    }
    victim = argc > 3 ? &members[atol(argv[3])] : NULL;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    sem_init(&arrived, 0, 0);
    start(0, count, 1);
    require(has_mappings_to_spare(), "the threads have taken the mappings");
    if (victim)
        finish(victim - members, count, count);
    long peak = pages_mapped(), stack_pages = count * STACK_SIZE / getpagesize();

    /* Every other stack is freed, and then wanted again. */
    finish(0, count, 2);
    require(has_mappings_to_spare(), "the gaps have taken the mappings");
    start(0, count, 2);
    require(pages_mapped() < peak + stack_pages / 10, "freed stacks are not reused");
    finish(1, count, 2);
    finish(0, count, 2);
    require(pages_mapped() < peak - stack_pages / 2, "freed stacks stay mapped");
    puts("all guarded");
    return 0;
}
