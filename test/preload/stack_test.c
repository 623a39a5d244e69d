/* Threads' stacks and guards, and mappings of the program's own that look like them. */
#include "test/guards.h"
#include "test/preload/support.h"

enum { KIB = 1024, PAGE = 4 * KIB };

THREAD(check_stack)
{
    pthread_attr_t attributes;
    void *low;
    size_t size;
    EXPECT(!pthread_getattr_np(pthread_self(), &attributes));
    EXPECT(!pthread_attr_getstack(&attributes, &low, &size));
    EXPECT(!pthread_attr_destroy(&attributes));
    EXPECT(size >= (size_t)arg);
    for (size_t offset = 0; offset < size; offset += PAGE)
        EXPECT(!faults((char *)low + offset));
    EXPECT(faults((char *)low - 8));
    return NULL;
}

static void run_with(size_t stack_size, size_t guard_size)
{
    pthread_attr_t attributes;
    pthread_t thread;
    EXPECT(!pthread_attr_init(&attributes));
    EXPECT(!pthread_attr_setstacksize(&attributes, stack_size));
    EXPECT(!pthread_attr_setguardsize(&attributes, guard_size));
    EXPECT(!pthread_create(&thread, &attributes, check_stack, (void *)stack_size));
    finish(thread);
}

TEST(a_reused_stack_has_its_whole_size_and_a_guard)
{
    for (int i = 0; i < 2; i++) {
        run_with(1024L * KIB, 1024L * KIB);
        run_with(1900L * KIB, PAGE);
        run_with(512L * KIB, 1500L * KIB);
    }
}

THREAD(idle)
{
    return NULL;
}

TEST(a_program_can_open_the_guard_of_a_stack_of_its_own)
{
    const size_t size = 64L * KIB;
    finish(start(idle, NULL));
    char *base = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    EXPECT(!mprotect(base + PAGE, size - PAGE, PROT_READ | PROT_WRITE));
    finish(start(idle, NULL));
    EXPECT(faults(base));
    EXPECT(!mprotect(base, PAGE, PROT_READ | PROT_WRITE));
    EXPECT(!faults(base));
}
