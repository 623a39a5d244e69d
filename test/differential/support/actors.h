/* A scenario is plain blocking code run by actors. It runs once on each stage that is linked in:
 * pthreads, tasks on private stacks, and tasks that share one stack. So actors share only static
 * and heap data, but pass their own stack buffers to calls. */
#ifndef TEST_DIFFERENTIAL_ACTORS_H
#define TEST_DIFFERENTIAL_ACTORS_H

#include "test/differential/support/expect.h"
#include "test/runner.h"

#include <pthread.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t actor_t;

typedef struct {
    const char *name;
    bool one_thread; /* actors take turns on one kernel thread */
    actor_t (*start)(void *(*fn)(void *), void *arg);
    void (*join)(actor_t actor);
    void (*lead)(void *(*fn)(void *), void *arg); /* runs the first actor to its end */
    /* An actor waits for a disk in the kernel, and the others go on once they get a CPU. */
    bool keeps_kernel_thread;
} stage_t;

/* Stages register before tests do. Number 0 is pthreads, where those are linked in. */
void stage_add(const stage_t *stage);
int stage_count(void);
void stage_play(int stage, void (*scenario)(int), int variant);
const stage_t *stage_current(void);

actor_t actor_start(void (*fn)(int), int number);
void actor_join(actor_t actor);

/* Runs fn(0) to fn(count - 1) at once, and waits for them all. */
void actors_run(int count, void (*fn)(int));

/* Runs fn(number) on a plain thread, after a pause for the caller to reach its wait. */
pthread_t thread_start(void (*fn)(int), int number);
void thread_join(pthread_t thread);

/* Lets the other actors run for long enough to reach their waits. */
void let_others_run(void);

/* Waits until another actor has made `*value` at least `least`. */
void await_count(const int *value, int least);

/* Adds to a count that actors share, and returns the sum. */
int count_add(int *value, int amount);

#ifdef __cplusplus
}
#endif

/* A scenario that runs `variants` times on each stage, with `variant` counting from 0. */
#define SCENARIO_LOOP(name, variants)                                                              \
    static void name##_scenario(int variant);                                                      \
    TEST_LOOP(name, stage_count() * (variants))                                                    \
    {                                                                                              \
        stage_play(_i % stage_count(), name##_scenario, _i / stage_count());                       \
    }                                                                                              \
    static void name##_scenario(int variant __attribute__((unused)))

#define SCENARIO(name) SCENARIO_LOOP(name, 1)

#endif
