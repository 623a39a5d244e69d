/* A worker is an ordinary loop, plus rings of tasks that the other workers may steal.
 *
 * No wake-up is lost. Whoever adds a task takes a worker's lock, and afterwards reads `searching`
 * and `idle_count`. A worker that gives up updates those two, and afterwards takes every worker's
 * lock to look again. One of the two takes that lock first, and the other then sees what it did.
 *
 * No wake-up is wasted: nobody is woken while a worker is searching. That worker inherits the duty,
 * and wakes the next one when it finds more work than it takes. */
#ifndef WORKERS_WORKER_H
#define WORKERS_WORKER_H

#include "core/queue.h"
#include "workers/ring.h"

enum worker_ring {
    RING_RESUMED, /* These are movable tasks that have started. */
    RING_SPAWNED, /* This worker spawned these. It runs the newest, so a tree goes depth first. */
    RING_ARRIVED, /* These came from outside the group. */
    RINGS,
};

/* An admission is the last batch that a busy worker moved from its rings to its run queue. */
struct admission {
    size_t size;
    routine_t *last;
    uint64_t last_id, last_switches; /* `last` had these when it was admitted. */
};

struct worker {
    /* Only the worker's own thread writes the fields before `lock`. */
    struct run_source source;
    co_workers_t *group;
    env_t *env;
    pthread_t thread;
    int number;
    bool started;       /* on_start has returned once. */
    bool aging;         /* The worker runs its oldest tasks, until one of them spawns. */
    bool aging_spawned; /* Aging prefers RING_SPAWNED to RING_ARRIVED this time. */
    bool took_fresh;    /* The loop has reached the unstarted tasks in this round. */
    int64_t aged_at;
    struct admission fresh, resumed;
    uint64_t spawned, steals;
    int64_t born, idle_time, idle_since;

    spin_t lock __attribute__((aligned(64))); /* This guards the rings. */
    struct ring rings[RINGS];

    bool idle __attribute__((aligned(64))); /* The group's lock guards this. */
} __attribute__((aligned(64)));

struct co_workers {
    int count;
    bool closing, done;
    spin_t epoch; /* This is spin_epoch in the process that has the group's threads. */
    void (*on_start)(int, void *);
    void *on_start_arg;

    spin_t lock __attribute__((aligned(64)));
    int idle_count, searching; /* `idle_count` changes under `lock`. Both are read without it. */

    uint64_t arrivals __attribute__((aligned(64))); /* This counts tasks spawned from outside. */
    uint32_t starting; /* Each worker lowers this when it has its env, and again after on_start. */
    uint32_t running;  /* Each worker lowers this when it ends. */
    uint32_t open;     /* This is set once every thread has an env or has failed. */
    int error;
    struct worker workers[];
};

/* Returns whether this is the child of a fork, which has none of the group's threads. */
INLINE bool group_is_left_behind(const co_workers_t *group)
{
    return group->epoch != spin_epoch;
}

/* Makes `env` the worker's. */
void worker_attach(struct worker *worker, env_t *env);

/* Runs the worker's loop until its group is done. */
void worker_run(struct worker *worker);

/* Returns the worker that `env` belongs to, or NULL. `env` may be NULL. */
struct worker *worker_of(const env_t *env);

/* A placement says where a new task goes. */
struct placement {
    routine_t *co;
    struct worker *target;
    struct worker *self; /* This is the caller's worker, if it is of the same group. */
    bool fixed;          /* No other worker may run the task. */
    unsigned flags;
};

/* These are the two steps of worker_spawn. No other thread can run the task before the second. */
int worker_task_new(co_workers_t *group, env_t *env, co_task_t *id, const stCoRoutineAttr_t *attr,
                    pfn_co_routine_t fn, void *arg, struct placement *place);
void worker_submit(co_workers_t *group, env_t *env, const struct placement *place);

/* Does the work of co_workers_spawn. `env` is the caller's. */
int worker_spawn(co_workers_t *group, env_t *env, co_task_t *id, const stCoRoutineAttr_t *attr,
                 pfn_co_routine_t fn, void *arg);

/* Sets a worker searching, unless one is or none is idle. It chooses `preferred` if that is idle.
 * The caller holds no lock. */
void worker_recruit(co_workers_t *group, struct worker *preferred);

/* Counts the tasks in the worker's rings. Without the worker's lock the answer is a hint. */
size_t worker_queued(const struct worker *worker);

#endif
