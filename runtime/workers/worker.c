#include "workers/worker.h"

#include "core/loop.h"
#include "core/table.h"
#include "core/task.h"
#include "core/wait.h"

/* A worker searches for about as long as it takes to sleep and be woken. */
#define SEARCH_TIME (30 * MICROSECOND)
#define AGING_INTERVAL MILLISECOND
enum { STEAL_MAX = 128, ADMIT_MAX = 128, PAUSES_PER_LOOK = 32 };

struct worker *worker_of(const env_t *env)
{
    return env ? (struct worker *)env->sched.source : NULL;
}

size_t worker_queued(const struct worker *worker)
{
    size_t count = 0;
    for (int i = 0; i < RINGS; i++)
        count += load_relaxed(&worker->rings[i].count);
    return count;
}

/* The caller holds the group's lock. */
static void idle_leave(struct worker *worker)
{
    worker->idle = false;
    fetch_add(&worker->group->searching, 1);
    fetch_add(&worker->group->idle_count, -1);
}

static NOINLINE void recruit(co_workers_t *group, struct worker *preferred)
{
    struct worker *chosen = NULL;
    spin_take(&group->lock);
    if (group->idle_count && !load_ordered(&group->searching)) {
        chosen = preferred && preferred->idle ? preferred : group->workers;
        while (!chosen->idle)
            chosen++;
        idle_leave(chosen);
    }
    env_t *env = chosen ? chosen->env : NULL;
    spin_drop(&group->lock);
    if (env)
        env_request(env, REQUEST_LOOK);
}

inline void worker_recruit(co_workers_t *group, struct worker *preferred)
{
    if (unlikely(!load_ordered(&group->searching) && load_ordered(&group->idle_count)))
        recruit(group, preferred);
}

INLINE bool worker_push(struct worker *worker, enum worker_ring ring, routine_t *co)
{
    spin_take(&worker->lock);
    bool pushed = ring_push(&worker->rings[ring], co);
    spin_drop(&worker->lock);
    return pushed;
}

/* The caller holds the worker's lock. */
static inline routine_t *pop_resumed(struct worker *worker)
{
    struct ring *resumed = &worker->rings[RING_RESUMED];
    return resumed->count ? ring_pop_oldest(resumed) : NULL;
}

/* The caller holds the worker's lock. */
static inline routine_t *pop_fresh(struct worker *worker)
{
    struct ring *spawned = &worker->rings[RING_SPAWNED], *arrived = &worker->rings[RING_ARRIVED];
    if (likely(spawned->count && !worker->aging))
        return ring_pop_newest(spawned);
    if (spawned->count && (worker->aging_spawned || !arrived->count))
        return ring_pop_oldest(spawned);
    return arrived->count ? ring_pop_oldest(arrived) : NULL;
}

static routine_t *source_take(env_t *env)
{
    struct worker *worker = worker_of(env);
    if (!worker_queued(worker))
        return NULL;
    spin_take(&worker->lock);
    routine_t *co = pop_resumed(worker);
    worker->took_fresh |= !co;
    co = co ? co : pop_fresh(worker);
    spin_drop(&worker->lock);
    return co;
}

/* Moves up to `count` tasks to the run queue, and returns the last of them or NULL. */
static routine_t *admit(struct worker *worker, routine_t *(*pop)(struct worker *), size_t count)
{
    routine_t *last = NULL;
    spin_take(&worker->lock);
    for (routine_t *co; count && (co = pop(worker)); count--)
        queue_push(&worker->env->sched.runnable, last = co);
    spin_drop(&worker->lock);
    return last;
}

/* This takes no lock. A task that has run may be on another thread by now, or gone, and then any
 * value that is read gives the answer yes. */
static NO_TSAN bool batch_has_run(const struct admission *batch)
{
    return !batch->last || batch->last->version != batch->last_id >> 32 ||
           batch->last->switches != batch->last_switches;
}

/* Lets some of `waiting` tasks past a run queue that does not empty. Nobody can steal them from
 * there, so a batch doubles only once the one before has run, and leaves half for thieves. */
INLINE void admit_batch(struct worker *worker, struct admission *batch,
                        routine_t *(*pop)(struct worker *), size_t waiting)
{
    if (!waiting) {
        batch->size = 0;
    } else if (!batch_has_run(batch)) {
        admit(worker, pop, 1);
    } else {
        size_t size = min_of(2 * batch->size, min_of(waiting / 2, ADMIT_MAX));
        size = max_of(size, 1);
        routine_t *last = admit(worker, pop, size);
        *batch = last ? (struct admission){size, last, routine_id(last), last->switches}
                      : (struct admission){0};
    }
}

static size_t resumed_count(const struct worker *worker)
{
    return load_relaxed(&worker->rings[RING_RESUMED].count);
}

static size_t fresh_count(const struct worker *worker)
{
    return load_relaxed(&worker->rings[RING_SPAWNED].count) +
           load_relaxed(&worker->rings[RING_ARRIVED].count);
}

static void source_admit(env_t *env)
{
    struct worker *worker = worker_of(env);
    admit_batch(worker, &worker->resumed, pop_resumed, resumed_count(worker));
    admit_batch(worker, &worker->fresh, pop_fresh, fresh_count(worker));
}

static bool source_offer(env_t *env, routine_t *co)
{
    struct worker *worker = worker_of(env);
    if (!worker_push(worker, RING_RESUMED, co))
        return false;
    /* A loop with nothing else to do is about to run the task. */
    bool in_loop = env->current == env->sched.driver || env->current == env->main;
    if (!in_loop || env->sched.runnable.first || worker_queued(worker) > 1)
        worker_recruit(worker->group, NULL);
    return true;
}

/* Stores in `home` the worker that must run the task, if one must. Returns 0 or EINVAL. */
static int home_choose(co_workers_t *group, struct worker *self, const stCoRoutineAttr_t *attr,
                       struct worker **home)
{
    if (attr->flags & CO_PINNED) {
        if (attr->worker < 0 || attr->worker >= group->count)
            return EINVAL;
        *home = &group->workers[attr->worker];
    } else if (attr->share_stack) {
        *home = self;
        return self ? 0 : EINVAL;
    }
    return 0;
}

inline __attribute__((always_inline)) int
worker_task_new(co_workers_t *group, env_t *env, co_task_t *id, const stCoRoutineAttr_t *attr,
                pfn_co_routine_t fn, void *arg, struct placement *place)
{
    struct worker *self = worker_of(env), *home = NULL;
    if (self && self->group != group)
        self = NULL;
    int error = attr ? home_choose(group, self, attr, &home) : 0;
    struct worker *target = home ? home : self;
    if (!target)
        target = &group->workers[load_relaxed(&group->arrivals) % group->count];
    routine_t *co = NULL;
    if (unlikely(error || (error = task_new(env, target->env, id, attr, fn, arg, &co))))
        return error;
    *place = (struct placement){co, target, self, home != NULL, attr ? attr->flags : 0};
    if (place->flags & CO_MOVABLE && !home)
        co->flags |= ROUTINE_MOVABLE;
    return 0;
}

inline __attribute__((always_inline)) void worker_submit(co_workers_t *group, env_t *env,
                                                         const struct placement *place)
{
    routine_t *co = place->co;
    struct worker *self = place->self, *target = place->target;
    unsigned flags = place->flags;
    if (self) {
        store_release(&self->spawned, self->spawned + 1);
        self->aging = false;
    } else {
        fetch_add(&group->arrivals, 1);
    }
    if (likely(!place->fixed) && worker_push(target, self ? RING_SPAWNED : RING_ARRIVED, co)) {
        if (!(flags & CO_QUIET))
            worker_recruit(group, target);
    } else if (target == self) {
        queue_push(&env->sched.runnable, co);
    } else if (flags & CO_QUIET) {
        inbox_post_quietly(co);
    } else {
        inbox_post(co);
    }
}

inline int worker_spawn(co_workers_t *group, env_t *env, co_task_t *id,
                        const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg)
{
    struct placement place = {0};
    int error = worker_task_new(group, env, id, attr, fn, arg, &place);
    if (likely(!error))
        worker_submit(group, env, &place);
    return error;
}

static int source_spawn(env_t *env, co_task_t *id, const stCoRoutineAttr_t *attr,
                        pfn_co_routine_t fn, void *arg)
{
    return worker_spawn(worker_of(env)->group, env, id, attr, fn, arg);
}

/* Takes the older half of one of the victim's rings. */
static bool steal_from(struct worker *thief, struct worker *victim)
{
    routine_t *stolen[STEAL_MAX];
    enum worker_ring kind = 0;
    spin_take(&victim->lock);
    while (kind < RINGS - 1 && !victim->rings[kind].count)
        kind++;
    size_t count = min_of((victim->rings[kind].count + 1) / 2, STEAL_MAX);
    for (size_t i = 0; i < count; i++)
        stolen[i] = ring_pop_oldest(&victim->rings[kind]);
    spin_drop(&victim->lock);
    if (!count)
        return false;

    env_t *env = thief->env;
    for (size_t i = 0; i < count; i++)
        store_relaxed(&stolen[i]->env, env);
    /* This is a full barrier: core/inbox.c needs `env` stored before a task reads its alerts. */
    fetch_add(&thief->steals, count);
    /* One task goes where it cannot be stolen back, so that every theft makes progress. */
    queue_push(&env->sched.runnable, stolen[0]);
    spin_take(&thief->lock);
    for (size_t i = 1; i < count; i++)
        if (!ring_push(&thief->rings[kind], stolen[i]))
            queue_push(&env->sched.runnable, stolen[i]);
    spin_drop(&thief->lock);
    return true;
}

static bool steal(struct worker *thief)
{
    co_workers_t *group = thief->group;
    for (int i = 1; i < group->count; i++) {
        struct worker *victim = &group->workers[(thief->number + i) % group->count];
        if (worker_queued(victim) && steal_from(thief, victim))
            return true;
    }
    return false;
}

static bool has_work(const struct worker *worker)
{
    return worker->env->sched.runnable.first || worker_queued(worker);
}

static bool group_has_queued(co_workers_t *group)
{
    bool queued = false;
    for (struct worker *at = group->workers; !queued && at < group->workers + group->count; at++) {
        spin_take(&at->lock);
        queued = worker_queued(at);
        spin_drop(&at->lock);
    }
    return queued;
}

/* A task is counted as spawned before it can end, and before its parent does. So if the ends, read
 * first, match the spawns, no task was left. The group's lock lets the last worker to go idle see
 * all the others' counts. */
static void group_check_done(co_workers_t *group)
{
    if (!load_ordered(&group->closing))
        return;
    uint64_t ended = 0, spawned = 0;
    for (int i = 0; i < group->count; i++)
        ended += load_acquire(&group->workers[i].env->sched.tasks_ended);
    for (int i = 0; i < group->count; i++)
        spawned += load_acquire(&group->workers[i].spawned);
    if (ended != spawned + load_ordered(&group->arrivals) || exchange(&group->done, true))
        return;
    for (int i = 0; i < group->count; i++)
        env_request(group->workers[i].env, REQUEST_LOOK);
}

/* Looks for work for as long as another worker is awake to make some, but not for long. */
static bool search(struct worker *worker, int64_t until)
{
    co_workers_t *group = worker->group;
    while (worker->env->sched.source && !has_work(worker) && !steal(worker)) {
        if (load_relaxed(&group->idle_count) == group->count - 1 ||
            worker->env->sched.round_began > until)
            return false;
        for (int i = 0; i < PAUSES_PER_LOOK && !inbox_has_mail(worker->env); i++)
            cpu_relax();
        loop_gather(worker->env, AT_ONCE);
    }
    return true;
}

/* The worker counts as searching before and after this call. */
static void sleep_once(struct worker *worker)
{
    co_workers_t *group = worker->group;
    spin_take(&group->lock);
    worker->idle = true;
    fetch_add(&group->idle_count, 1);
    fetch_add(&group->searching, -1);
    spin_drop(&group->lock);
    group_check_done(group);
    if (!group_has_queued(group) && !load_ordered(&group->done))
        loop_gather(worker->env, NEVER);
    spin_take(&group->lock);
    if (worker->idle)
        idle_leave(worker);
    spin_drop(&group->lock);
}

static void find_work(struct worker *worker)
{
    co_workers_t *group = worker->group;
    env_t *env = worker->env;
    if (env->loop.poller)
        env->loop.poller->poll(env, AT_ONCE);
    if (has_work(worker))
        return;
    int64_t since = env->sched.round_began;
    store_relaxed(&worker->idle_since, since);
    fetch_add(&group->searching, 1);
    while (!search(worker, since + SEARCH_TIME) && !load_ordered(&group->done))
        sleep_once(worker);
    if (fetch_add(&group->searching, -1) == 1 && load_ordered(&group->idle_count) &&
        group_has_queued(group))
        worker_recruit(group, NULL);
    store_relaxed(&worker->idle_since, 0);
    counter_add(&worker->idle_time, env->sched.round_began - since);
}

static void round_begin(struct worker *worker)
{
    env_t *env = worker->env;
    loop_gather(env, AT_ONCE);
    if (unlikely(!env->sched.source))
        return;
    if (env->sched.round_began - worker->aged_at > AGING_INTERVAL) {
        worker->aged_at = env->sched.round_began;
        worker->aging = true;
        worker->aging_spawned ^= true;
    }
    /* A loop that reaches its rings by itself needs no batches. */
    if (worker->took_fresh)
        worker->fresh = worker->resumed = (struct admission){0};
    bool starving = !worker->took_fresh || worker->aged_at == env->sched.round_began;
    if (env->sched.runnable.first || starving)
        admit_batch(worker, &worker->resumed, pop_resumed, resumed_count(worker));
    if (starving)
        admit_batch(worker, &worker->fresh, pop_fresh, fresh_count(worker));
    worker->took_fresh = false;
    if (!has_work(worker))
        find_work(worker);
    else if (worker_queued(worker) + (env->sched.runnable.first != NULL) > 1)
        worker_recruit(worker->group, NULL);
}

void worker_attach(struct worker *worker, env_t *env)
{
    worker->source = (struct run_source){source_take, source_admit, source_offer, source_spawn};
    worker->env = env;
    worker->born = clock_now();
    env->sched.source = &worker->source;
    env->spawns_slowly = true;
    env->holder = LOCK_UNBIASED;
    env->shares_tasks = true;
}

void worker_run(struct worker *worker)
{
    env_t *env = worker->env;
    loop_enter(env);
    while (env->sched.source && !load_ordered(&worker->group->done)) {
        if (env->sched.budget <= 0 || !has_work(worker))
            round_begin(worker);
        loop_dispatch(env);
    }
    /* The child of a fork from outside any task has no group, and only the started tasks. */
    if (!env->sched.source)
        loop_run(env, NULL, NULL);
    env->sched.source = NULL;
    loop_exit(env);
}
