/* -lcorun-threads links this into the program, so that --as-needed keeps the library even though
 * the program calls nothing in it. */
#include "core/threads_library.h"

EXPORT extern const struct threads_library THREADS_LIBRARY_SYMBOL;

__attribute__((used, retain)) static const void *const anchor = &THREADS_LIBRARY_SYMBOL;
