/* A census says what the threads, tasks and loops of another process are doing. */
#ifndef LAUNCHER_COMMAND_CENSUS_H
#define LAUNCHER_COMMAND_CENSUS_H

#include "launcher/command/target.h"

/* Any number below may be this. Times are in nanoseconds. */
enum { UNKNOWN = -1 };

/* This is a thread, a task or another coroutine. */
struct activity {
    uint64_t id;
    char name[32], waits_for[32];
    const char *state;
    int64_t fd, waited, cpu_time, switches;
    /* A task is on a thread. A thread is on a loop, or has a kernel thread for `reason`. */
    int64_t thread, loop, kernel_thread;
    const char *reason;
};

struct loop_report {
    uintptr_t env, switches_at; /* These are addresses in the process. */
    /* A loop of threads has a number. A loop of tasks belongs to a thread. */
    int64_t number, thread, kernel_thread;
    int64_t runnable, switches, first_round_at, delay;
};

enum threading { THREADS_ARE_COROUTINES, THREADS_DORMANT, THREADS_OF_KERNEL };

struct census {
    enum threading threading;
    size_t kernel_threads;
    struct array loops; /* Each is a pointer to a struct loop_report. */
    struct array threads, tasks;
};

/* Exits with a message if it cannot. */
struct census census_take(int pid);

#endif
