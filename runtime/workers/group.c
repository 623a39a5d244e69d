/* This file starts and ends a worker group's threads, and has the group's public calls. */
#include "base/cpus.h"
#include "base/kthread.h"
#include "base/real.h"
#include "core/overflow.h"
#include "core/thread.h"
#include "core/wait.h"
#include "sync/address.h"
#include "workers/worker.h"

#define SHORTAGE_PAUSE (10 * MILLISECOND)
enum { WORKERS_MAX = 1024 };

static size_t group_size(int count)
{
    return sizeof(co_workers_t) + count * sizeof(struct worker);
}

static void count_down(uint32_t *count)
{
    fetch_add(count, -1);
    kthread_wake(count);
}

static void count_await(uint32_t *count, uint32_t target)
{
    for (uint32_t now; (now = load_ordered(count)) != target;)
        kthread_sleep(count, now, NEVER);
}

static void successor_start(env_t *env);

/* Runs the worker on the calling thread, which has its env, until the group is done. on_start may
 * wait, and so run a task that ends this thread; the successor then reports the start. */
static void *worker_serve(struct worker *worker)
{
    co_workers_t *group = worker->group;
    env_bequeath(successor_start);
    if (group->on_start)
        group->on_start(worker->number, group->on_start_arg);
    if (!exchange(&worker->started, true))
        count_down(&group->starting);
    worker_run(worker);
    count_down(&group->running);
    address_wake(&group->running, ADDRESS_ANY, 1);
    return NULL;
}

static void *successor_main(void *arg)
{
    struct worker *worker = arg;
    REAL(pthread_join)(worker->thread, NULL);
    worker->thread = pthread_self();
    while (!env_adopt(worker->env) || !overflow_watch(worker->env))
        kthread_sleep(&(uint32_t){0}, 0, deadline_after(SHORTAGE_PAUSE));
    return worker_serve(worker);
}

/* A task has ended the worker's thread. Other tasks may need this worker, so it gets a new one. */
static void successor_start(env_t *env)
{
    for (pthread_t thread; kthread_start(KTHREAD_WORKER, successor_main, worker_of(env), &thread);)
        kthread_sleep(&(uint32_t){0}, 0, deadline_after(SHORTAGE_PAUSE));
}

/* No worker runs the program's code before all of them have an env. */
static void *worker_main(void *arg)
{
    struct worker *worker = arg;
    co_workers_t *group = worker->group;
    if (threads_library.bind)
        threads_library.bind();
    env_t *env = env_get();
    if (env && overflow_watch(env))
        worker_attach(worker, env);
    else
        store_ordered(&group->error, ENOMEM);
    count_down(&group->starting);
    count_await(&group->open, 1);
    return load_ordered(&group->error) ? NULL : worker_serve(worker);
}

static void group_free(co_workers_t *group, int threads)
{
    for (int i = 0; i < threads; i++)
        REAL(pthread_join)(group->workers[i].thread, NULL);
    for (int i = 0; i < threads; i++)
        for (int ring = 0; ring < RINGS; ring++)
            ring_free(&group->workers[i].rings[ring]);
    pool_free(group, group_size(group->count));
}

/* Stores the group in `out` before any on_start runs. If it fails, it frees the group. */
static int group_start(co_workers_t *group, co_workers_t **out)
{
    int threads = 0, error = 0;
    group->running = group->count;
    group->starting = 2 * group->count;
    while (threads < group->count && !error) {
        struct worker *worker = &group->workers[threads];
        worker->group = group;
        worker->number = threads;
        error = kthread_start(KTHREAD_WORKER, worker_main, worker, &worker->thread);
        threads += !error;
    }
    count_await(&group->starting, 2 * group->count - threads);
    if (error)
        store_ordered(&group->error, error);
    error = load_ordered(&group->error);
    *out = error ? NULL : group;
    store_ordered(&group->open, 1);
    kthread_wake(&group->open);
    if (error)
        group_free(group, threads);
    else
        count_await(&group->starting, 0);
    return error;
}

int co_workers_create_with(co_workers_t **workers, int count, void (*on_start)(int, void *),
                           void *arg)
{
    if (!workers)
        return EINVAL;
    *workers = NULL;
    if (count < 0 || count > WORKERS_MAX)
        return EINVAL;
    /* While this may still be the only thread, registering for membarrier is quick. */
    if (!env_get())
        return ENOMEM;
    env_settle_fork();
    count = count ? count : cpus_usable();
    count = min_of(count, WORKERS_MAX);
    co_workers_t *group = pool_zalloc(group_size(count));
    if (!group)
        return ENOMEM;
    *group = (co_workers_t){
        .count = count, .epoch = spin_epoch, .on_start = on_start, .on_start_arg = arg};
    return group_start(group, workers);
}

int co_workers_create(co_workers_t **workers, int count)
{
    return co_workers_create_with(workers, count, NULL, NULL);
}

int co_workers_spawn(co_workers_t *workers, co_task_t *task, const stCoRoutineAttr_t *attr,
                     void *(*fn)(void *), void *arg)
{
    if (!workers)
        return EINVAL;
    if (unlikely(group_is_left_behind(workers)))
        return EOWNERDEAD;
    env_t *env = env_get();
    return env ? worker_spawn(workers, env, task, attr, fn, arg) : ENOMEM;
}

int co_workers_flush(co_workers_t *workers)
{
    if (!workers)
        return EINVAL;
    for (int i = 0; i < workers->count; i++)
        if (inbox_has_mail(workers->workers[i].env))
            env_nudge(workers->workers[i].env);
    worker_recruit(workers, NULL);
    return 0;
}

int co_workers_destroy(co_workers_t *workers)
{
    if (!workers)
        return EINVAL;
    if (group_is_left_behind(workers))
        return 0;
    routine_t *co = routine_peek();
    struct worker *self = worker_of(env_peek());
    if (self && self->group == workers)
        return EDEADLK;
    store_ordered(&workers->closing, true);
    for (int i = 0; i < workers->count; i++)
        env_request(workers->workers[i].env, REQUEST_LOOK);
    /* The group's tasks may be waiting for this thread's. */
    if (co) {
        bool shielded = co_shield(true);
        for (uint32_t running; (running = load_ordered(&workers->running));)
            if (address_wait(co->env, &workers->running, running, ADDRESS_ANY, "workers", NEVER) ==
                ENOMEM)
                co_sleep(MILLISECOND);
        co_shield(shielded);
    }
    count_await(&workers->running, 0);
    group_free(workers, workers->count);
    return 0;
}

int co_workers_count(const co_workers_t *workers)
{
    return workers ? workers->count : 0;
}

int co_worker_self(void)
{
    struct worker *worker = worker_of(env_peek());
    return worker ? worker->number : -1;
}

int co_workers_stats(co_workers_t *workers, int number, co_worker_stats_t *stats)
{
    if (!workers || !stats || number < 0 || number >= workers->count)
        return EINVAL;
    struct worker *worker = &workers->workers[number];
    int64_t idle = load_relaxed(&worker->idle_time), since = load_relaxed(&worker->idle_since);
    int64_t now = clock_now();
    double busy = 1 - (double)(idle + (since ? now - since : 0)) / (double)(now - worker->born + 1);
    *stats = (co_worker_stats_t){
        .tasks = load_relaxed(&worker->env->sched.tasks_ended),
        .switches = load_relaxed(&worker->env->switches),
        .steals = load_relaxed(&worker->steals),
        .wakeups = load_relaxed(&worker->env->loop.wakeups),
        .queued = worker_queued(worker),
        .busy = max_of(busy, 0),
    };
    return 0;
}
