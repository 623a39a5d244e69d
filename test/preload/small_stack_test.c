/* A thread needs no more room on a stack than its own code takes. */
#include "test/preload/support.h"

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

THREAD(wait_and_compute_at_the_bottom)
{
    pthread_attr_t attributes;
    void *low;
    size_t size;
    usleep(1);
    EXPECT(pthread_getattr_np(pthread_self(), &attributes) == 0);
    EXPECT(pthread_attr_getstack(&attributes, &low, &size) == 0);
    size_t room = (char *)__builtin_frame_address(0) - (char *)low;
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
