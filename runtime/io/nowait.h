/* RWF_NOWAIT does not always do what it says. Each answer here is found once, at run time. */
#ifndef IO_NOWAIT_H
#define IO_NOWAIT_H

/* Returns whether a pipe or eventfd heeds the flag or refuses it. gVisor ignores it, and blocks. */
bool nowait_is_checked(void);

/* Returns whether a read that gave 0 at `offset`, or with -1 at the file's own, was short of the
 * end. Linux 5.9 and 5.10 can answer so for data that is not cached: see readv(2). */
bool nowait_ended_early(int fd, long offset);

#endif
