/* This library is loaded and initialised before a program's sanitizer, which does not expect it. */
#include "base/compiler.h"

EXPORT const char *__asan_default_options(void);
EXPORT __attribute__((weak)) void __tsan_init(void);

/* Without this, gcc's AddressSanitizer refuses to start behind a preloaded library. */
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* Until it has started, clang's ThreadSanitizer crashes in the libc calls of our constructors. */
static void thread_sanitizer_start(void)
{
    if (__tsan_init)
        __tsan_init();
}

/* The constructor attribute has no priority this early. */
__attribute__((section(".init_array.00000"),
               used)) static void (*first_entry)(void) = thread_sanitizer_start;
