/* A thread needs no more room on a stack than its own code takes. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { PAINT = 0x5a, FIBER_STACK = 512 };

static struct {
    char below[32 << 10], stack[FIBER_STACK];
} __attribute__((aligned(16))) area;
static atomic_bool spinning, released;

/* This calls nothing lazily bound: the loader's resolver needs a large stack. */
static void fiber(void)
{
    for (int i = 0; i < 100; i++)
        usleep(1);
    for (spinning = true; !released;) {
        long number = SYS_getppid;
        __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
    }
}

THREAD(run_fiber)
{
    ucontext_t back, context;
    usleep(1);
    EXPECT(getcontext(&context) == 0);
    context.uc_stack = (stack_t){.ss_sp = area.stack, .ss_size = sizeof area.stack};
    context.uc_link = &back;
    makecontext(&context, fiber, 0);
    EXPECT(swapcontext(&back, &context) == 0);
    return NULL;
}

TEST(nothing_is_written_below_the_small_stack_of_a_fiber)
{
    memset(area.below, PAINT, sizeof area.below);
    pthread_t thread = start(run_fiber, NULL);
    AWAIT(spinning);
    sleep_ms(2 * SETTLE_MS);
    released = true;
    finish(thread);
    for (int i = 0; i < COUNT(area.below); i++)
        EXPECT(area.below[i] == PAINT);
}

static char *stack_low(void)
{
    pthread_attr_t attributes;
    void *low;
    size_t size;
    EXPECT(pthread_getattr_np(pthread_self(), &attributes) == 0);
    EXPECT(pthread_attr_getstack(&attributes, &low, &size) == 0);
    return low;
}

THREAD(wait_and_compute_at_the_bottom)
{
    usleep(1);
    size_t room = (char *)__builtin_frame_address(0) - stack_low();
    volatile char filler[room - 1024];
    filler[0] = 1;
    usleep(1000);
    for (spinning = true; !released;)
        continue;
    usleep(1000);
    return (void *)(room * filler[0]);
}

TEST(a_thread_can_use_all_of_a_16_kib_stack)
{
    pthread_attr_t attributes;
    pthread_t thread;
    EXPECT(pthread_attr_init(&attributes) == 0);
    EXPECT(pthread_attr_setstacksize(&attributes, 16 << 10) == 0);
    EXPECT(pthread_create(&thread, &attributes, wait_and_compute_at_the_bottom, NULL) == 0);
    AWAIT(spinning);
    sleep_ms(2 * SETTLE_MS);
    released = true;
    EXPECT((size_t)finish(thread) > 10 << 10);
}

/* These are among the calls for which corun needs the most stack. */
__attribute__((noinline)) static void call_with_room(const char *low, size_t room, const char *path)
{
    volatile char filler[(char *)__builtin_frame_address(0) - low - room];
    filler[0] = 0;
    int fd = open(path, O_RDONLY);
    EXPECT(fd >= 0 && poll(&(struct pollfd){.fd = fd}, 1, 1) == 0 && close(fd) == filler[0]);
}

THREAD(call_with_less_and_less_room)
{
    char path[64];
    const char *low = stack_low();
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", gettid());
    for (size_t room = 40 << 10; room >= 1024; room -= 256)
        call_with_room(low, room, path);
    return NULL;
}

TEST(calls_work_however_little_room_is_left)
{
    finish(start(call_with_less_and_less_room, NULL));
}
