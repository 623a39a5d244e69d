/* One worker of a group: an ordinary loop, plus queues that the other workers may steal from.
 *
 * No wake-up is lost. Whoever adds a task takes a worker's lock, and afterwards reads `searching`
 * and `idle_count`. A worker that gives up updates those two, and afterwards takes every worker's
 * lock to look again. One of the two takes that lock first, and the other then sees what it did.
 *
 * None is wasted: nobody is woken while a worker is searching. That worker inherits the duty, and
 * wakes the next one when it finds more work than it takes. */
#ifndef WORKERS_WORKER_H
#define WORKERS_WORKER_H

#include "core/queue.h"
#include "workers/ring.h"

enum worker_ring {
    RING_RESUMED, /* movable tasks that have started */
    RING_SPAWNED, /* by this worker's tasks; it runs the newest, so a tree goes depth first */
    RING_ARRIVED, /* from outside the group */
    RINGS,
};

/* The last batch that a busy worker moved from its rings to its run queue. */
struct admission {
    size_t size;
    routine_t *last;
    uint64_t last_id, last_switches; /* as they were then */
};

struct worker {
    struct run_source source;
    co_workers_t *group;
    env_t *env;
    pthread_t thread;
    int number;
    bool aging;         /* run the oldest tasks, until one of them spawns */
    bool aging_spawned; /* whose turn it is */
    bool took_fresh;    /* in this round */
    int64_t aged_at;
    struct admission fresh, resumed;
    uint64_t spawned, steals;
    int64_t born, idle_time, idle_since;

    spin_t lock __attribute__((aligned(64)));
    struct ring rings[RINGS];

    bool idle __attribute__((aligned(64))); /* under the group's lock */
} __attribute__((aligned(64)));

struct co_workers {
    int count;
    bool closing, done;
    spin_t epoch; /* spin_epoch in the process that has its threads */
    env_t *(*make_env)(void);
    void (*on_start)(int, void *);
    void *on_start_arg;

    spin_t lock __attribute__((aligned(64)));
    int idle_count, searching;

    uint64_t arrivals __attribute__((aligned(64))); /* tasks spawned from outside */
    uint32_t starting, running;                     /* threads */
    uint32_t open;                                  /* every thread has an env, or has failed */
    int error;
    struct worker workers[];
};

/* Makes `env` the worker's. */
void worker_attach(struct worker *worker, env_t *env);

/* Runs the worker's loop until its group is done. */
void worker_run(struct worker *worker);

/* The calling thread's, or NULL. */
struct worker *worker_of(const env_t *env);

/* co_workers_spawn. `env` is the caller's. */
int worker_spawn(co_workers_t *group, env_t *env, co_task_t *id, const stCoRoutineAttr_t *attr,
                 pfn_co_routine_t fn, void *arg);

/* Sets a worker searching, unless one is or none is idle; `preferred` if it can. */
void worker_recruit(co_workers_t *group, struct worker *preferred);

size_t worker_queued(const struct worker *worker);

#endif
