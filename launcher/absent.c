/* This is the whole threads library on a machine where threads cannot be coroutines. */
#include "core/threads_library.h"

#include <errno.h>
#include <stdio.h>

EXPORT const struct threads_library THREADS_LIBRARY_SYMBOL;

__attribute__((constructor)) static void say_native(void)
{
    (void)fprintf(stderr, "corun: %s runs on kernel threads: this is not an x86-64 machine\n",
                  program_invocation_name);
}
