/* Reads another process while it runs. Nothing that it holds is trusted. */
#ifndef LAUNCHER_COMMAND_TARGET_H
#define LAUNCHER_COMMAND_TARGET_H

#include "debug/descriptor.h"

/* An array grows by one zeroed item at a time. */
struct array {
    void *items;
    size_t count;
};
void *array_add(struct array *array, size_t item_size);

struct kernel_thread {
    int id;       /* The process knows it by this. */
    int outer_id; /* The caller's pid namespace knows it by this. */
    char name[16], state;
    int64_t cpu_time;
};

struct target {
    int pid;
    struct array kernel_threads, descriptors;
};

/* Exits with a message unless the process has corun, and the caller may trace it. */
struct target target_open(int pid);

/* Returns false, with zeroes in `out`, if the memory is not there. */
bool target_read(uintptr_t address, void *out, size_t size);
/* Returns the unsigned number of `size` bytes, or 0. */
uint64_t target_number(uintptr_t address, size_t size);
/* Stores a string, cut to fit. */
void target_text(uintptr_t address, char *out, size_t size);
/* Returns the number of the system call in which the kernel thread sleeps, or -1. */
long target_system_call(const struct kernel_thread *thread);

#endif
