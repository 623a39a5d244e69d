/* Starting, ending, joining and detaching, and the stacks that threads run on. */
#include "test/preload/support.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>

static atomic_int count;
static atomic_bool released;

THREAD(exit_when_released)
{
    AWAIT(released);
    pthread_exit(arg);
}

TEST(join_can_try_and_time_out)
{
    pthread_t thread = start(exit_when_released, &count);
    struct timespec soon = in_ms(CLOCK_REALTIME, 5);
    EXPECT(pthread_tryjoin_np(thread, NULL) == EBUSY);
    EXPECT(pthread_timedjoin_np(thread, NULL, &soon) == ETIMEDOUT);
    EXPECT(pthread_join(pthread_self(), NULL) == EDEADLK);
    released = true;
    EXPECT(finish(thread) == &count);
}

THREAD(count_once)
{
    count++;
    return NULL;
}

/* More stacks than glibc caches, so that it unmaps some as soon as their threads are gone. */
TEST(detached_threads_come_and_go)
{
    for (int made = 0; made < 1000;) {
        for (int i = 0; i < 50; i++, made++)
            EXPECT(pthread_detach(start(count_once, NULL)) == 0);
        AWAIT(count == made);
    }
}

THREAD(fibonacci)
{
    long n = (long)arg;
    if (n < 2)
        return arg;
    pthread_t left = start(fibonacci, (void *)(n - 1)), right = start(fibonacci, (void *)(n - 2));
    return (void *)((long)finish(left) + (long)finish(right));
}

TEST(threads_start_threads)
{
    EXPECT((long)fibonacci((void *)10) == 55);
}

static void run_with_stack(thread_fn *function, void *stack, size_t size)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    EXPECT((stack ? pthread_attr_setstack(&attributes, stack, size)
                  : pthread_attr_setstacksize(&attributes, size)) == 0);
    EXPECT(pthread_create(&thread, &attributes, function, NULL) == 0);
    finish(thread);
}

THREAD(block_on_own_stack)
{
    pthread_attr_t attributes;
    void *base;
    size_t size;
    EXPECT(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_getstack(&attributes, &base, &size);
    pthread_attr_destroy(&attributes);
    EXPECT((size_t)((char *)__builtin_frame_address(0) - (char *)base) < size);
    sleep_ms(1);
    EXPECT(fsync(temporary_file()) == 0);
    count++;
    return NULL;
}

TEST_LOOP(small_stacks_are_enough, 3)
{
    run_with_stack(block_on_own_stack, NULL, PTHREAD_STACK_MIN << _i);
    EXPECT(count == 1);
}

TEST(a_stack_of_the_program_can_be_unmapped_after_join)
{
    enum { SIZE = 64 << 10 };
    for (int i = 0; i < 10; i++) {
        void *stack = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        run_with_stack(block_on_own_stack, stack, SIZE);
        EXPECT(munmap(stack, SIZE) == 0);
    }
    EXPECT(count == 10);
}

THREAD(write_below_stack)
{
    pthread_attr_t attributes;
    void *base;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &base, &size);
    ((volatile char *)base)[-1] = 1;
    return NULL;
}

static void hit_the_guard(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    run_with_stack(write_below_stack, NULL, 64 << 10);
}

TEST(stacks_are_guarded)
{
    EXPECT(finish_child(start_child(hit_the_guard)) == -SIGSEGV);
}

static void exit_with_count(void)
{
    _exit(count);
}

THREAD(outlive_main)
{
    EXPECT(finish(*(pthread_t *)arg) == &released);
    count = 7;
    return NULL;
}

static void leave_by_pthread_exit(void)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    atexit(exit_with_count);
    start(outlive_main, &main_thread);
    pthread_exit(&released);
}

TEST(the_last_thread_after_main_runs_the_exit_handlers)
{
    EXPECT(finish_child(start_child(leave_by_pthread_exit)) == 7);
}

THREAD(exit_process)
{
    sleep_ms(1);
    exit(42);
}

static void exit_from_a_thread(void)
{
    start(exit_process, NULL);
    finish(start(exit_when_released, NULL));
}

TEST(exit_in_any_thread_gives_the_status)
{
    EXPECT(finish_child(start_child(exit_from_a_thread)) == 42);
}
