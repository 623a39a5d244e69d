/* What the tests of threads share, beyond test/api/support.h. */
#ifndef TEST_THREADS_SUPPORT_H
#define TEST_THREADS_SUPPORT_H

#include "test/api/support.h"

/* The kernel's ids end at 2^22, and the threads library invents larger ones. */
static inline void *id_is_invented(void *unused)
{
    (void)unused;
    return AS_POINTER(gettid() > 1 << 22);
}

static inline void skip_on_kernel_threads(void)
{
    skip_unless(on_thread(id_is_invented, NULL), "threads that are coroutines");
}

#endif
