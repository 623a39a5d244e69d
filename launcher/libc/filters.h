/* Seccomp filters that a process has inherited. It cannot read them, and one may end it for any
 * call. So the command tries corun's calls in a child, and if they pass, it tells the library how
 * many filters there were. Filters are never removed: a process that has no more has the same. */
#ifndef LAUNCHER_LIBC_FILTERS_H
#define LAUNCHER_LIBC_FILTERS_H

#define FILTERS_VARIABLE "CORUN_FILTERS"

/* Returns the number of filters, or -1 if /proc does not say. It only opens, reads and closes a
 * file, as the loader has done, and does so through `call`, which is libc's syscall. */
long filters_count(long (*call)(long, ...));

#endif
