#ifndef BASE_CPUS_H
#define BASE_CPUS_H

/* Returns how many CPUs the calling thread's affinity and the process's cgroup let it keep busy,
 * which is at least 1. It uses nothing of libc's that has state. */
int cpus_usable(void);

#endif
