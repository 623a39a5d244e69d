/* Seccomp filters that a process has inherited. It cannot read them, and one may end it for any
 * call, even the one that asks whether there are filters. */
#ifndef LAUNCHER_LIBC_FILTERS_H
#define LAUNCHER_LIBC_FILTERS_H

/* Returns the number of filters, or -1 if /proc does not say. It only opens, reads and closes a
 * file, as the loader has done, and does so through `call`, which is libc's syscall. */
long filters_count(long (*call)(long, ...));

#endif
