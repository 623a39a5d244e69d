/* Usage: idle trim|weigh
 * With `trim`, threads wait in several ways until the stacks that can be trimmed have been, and
 * then check what they have kept. With `weigh`, small stacks must cost no more than larger ones. */
#include "test/fibers.h"

#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum { WAYS = sizeof ways / sizeof *ways, SUPPLIED_SIZE = 256 << 10, CROWD = 200 };

static int ends[2];
static sem_t arrived;
static pthread_t threads[2 * CROWD];
static int count;

static void require(bool condition, const char *what)
{
    if (!condition)
        errx(1, "%s", what);
}

static void park(void)
{
    char byte;
    require(!sem_post(&arrived) && !read(ends[0], &byte, 1), "cannot wait");
}

static void launch(const pthread_attr_t *attributes, void *(*fn)(void *), void *arg)
{
    require(!pthread_create(&threads[count++], attributes, fn, arg) && !sem_wait(&arrived),
            "cannot start a thread");
}

static void *take_way(void *way)
{
    return (void *)(*(way_fn **)way)(park);
}

static void *idle_beside_fiber(void *lowest)
{
    return (void *)beside_suspended_fiber(park, lowest);
}

static void *idle_after_going_deep(void *lowest)
{
    go_deep(lowest);
    park();
    return (void *)true;
}

/* Reads by a system call that traps. The stack pointer is just above the start of a page, and the
 * answer comes from the red zone in the page below. */
bool read_above_red_zone(int fd);
__asm__(".pushsection .text\n"
        "read_above_red_zone: .cfi_startproc\n"
        "  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "  and $-4096, %rsp; sub $4080, %rsp; movq $1, -128(%rsp)\n"
        "  mov %rsp, %rsi; mov $1, %edx; xor %eax, %eax; syscall\n"
        "  mov -128(%rsp), %rax\n"
        "  leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc\n"
        ".popsection");

static void *idle_in_a_trap(void *lowest)
{
    go_deep(lowest);
    require(!sem_post(&arrived), "cannot post");
    return (void *)read_above_red_zone(ends[0]);
}

/* The runtime works on a side stack when a thread has little room. */
static void *idle_on_small_stack(void *lowest)
{
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size;
    require(!pthread_getattr_np(pthread_self(), &attributes) &&
                !pthread_attr_getstack(&attributes, &low, &size),
            "cannot find the stack");
    paint(low, 1);
    *(uintptr_t *)lowest = (uintptr_t)low;
    park();
    return (void *)true;
}

/* The memory is mapped as libc maps a stack, and the thread gets its upper half. */
static char *launch_on_supplied_stack(void)
{
    static uintptr_t lowest;
    pthread_attr_t attributes;
    char *memory = mmap(NULL, 2UL * SUPPLIED_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    require(memory != MAP_FAILED && !pthread_attr_init(&attributes) &&
                !pthread_attr_setstack(&attributes, memory + SUPPLIED_SIZE, SUPPLIED_SIZE),
            "cannot supply a stack");
    paint(memory, SUPPLIED_SIZE + DEPTH);
    launch(&attributes, idle_after_going_deep, &lowest);
    return memory;
}

static void trim(void)
{
    static uintptr_t lowest[4];
    static way_fn *const by_signal = in_local_signal_stack;
    pthread_attr_t small;
    require(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 16 << 10),
            "cannot set a size");
    for (int i = 0; i < WAYS; i++)
        launch(NULL, take_way, (void *)&ways[i]);
    launch(NULL, take_way, (void *)&by_signal);
    char *supplied = launch_on_supplied_stack();
    launch(NULL, idle_after_going_deep, &lowest[0]);
    launch(NULL, idle_beside_fiber, &lowest[1]);
    launch(NULL, idle_in_a_trap, &lowest[2]);
    launch(&small, idle_on_small_stack, &lowest[3]);
    for (int i = 0, tries = 0; i < 4; i++)
        for (; is_resident(lowest[i]); usleep(50000))
            if (++tries > 300)
                errx(1, "stack %d was not trimmed", i);

    close(ends[1]);
    for (int i = 0; i < count; i++) {
        void *kept = NULL;
        if (pthread_join(threads[i], &kept) || !kept)
            errx(1, "thread %d has lost data", i);
    }
    require(is_painted(supplied, SUPPLIED_SIZE + DEPTH), "a supplied stack was trimmed");
}

static void *idle(void *unused)
{
    park();
    return unused;
}

/* Returns how many pages a crowd of idle threads adds. */
static long crowd_pages(size_t stack_size)
{
    pthread_attr_t attributes;
    require(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, stack_size),
            "cannot set a size");
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    for (int i = 0; i < CROWD; i++)
        launch(&attributes, idle, NULL);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_minflt - before.ru_minflt;
}

int main(int argc, char **argv)
{
    require(argc == 2 && !pipe(ends) && !sem_init(&arrived, 0, 0), "cannot begin");
    if (strcmp(argv[1], "trim") == 0) {
        trim();
    } else {
        long larger = crowd_pages(128 << 10);
        require(crowd_pages(32 << 10) < larger + CROWD / 4, "a small stack costs more");
    }
    puts("passed");
}
