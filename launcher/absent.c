/* This is the whole threads library on a machine where threads cannot be coroutines. */
#include "core/threads_library.h"

#include <stdio.h>

EXPORT const struct threads_library THREADS_LIBRARY_SYMBOL;

static void say_native(int argc, char **argv)
{
    (void)fprintf(stderr, "corun: %s runs on kernel threads: this is not an x86-64 machine\n",
                  argc ? argv[0] : "the program");
}

/* This runs before libc has learnt the program's name. The constructor attribute would lose the
 * arguments under -flto. */
__attribute__((section(".init_array"), used)) static typeof(&say_native) entry = say_native;
