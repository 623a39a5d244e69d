#include "io/helper.h"

#include "base/kthread.h"
#include "core/reentry.h"
#include "core/table.h"
#include "core/wait.h"
#include "io/interrupt.h"

#include <sys/resource.h>

#define IDLE_TIME SECOND
#define RETELL_INTERVAL (10 * MILLISECOND)
/* A few threads get through quick jobs best. A job that has been queued for this long is behind
 * slow ones, and adds a thread to its lane. */
#define QUEUE_PATIENCE (10 * MILLISECOND)
enum { MOST_THREADS = 4096, ENDLESS_THREADS = 16384 };

struct helper {
    struct link link; /* This links it into `idle`. */
    uint32_t called;  /* An idle helper sleeps on this word. */
    long thread_id;
};

/* The lock guards the pool, and the fields of every job and helper. */
static struct {
    spin_t lock;
    struct list idle;
    int threads, delegated;
    struct {
        struct list queued;
        int jobs, running; /* `jobs` counts both the queued and the running. */
        int growth;        /* The lane may have this many extra threads until it is next empty. */
    } lanes[LANES];
} pool;

static int lane_limit(enum lane lane)
{
    return lane == LANE_ENDLESS ? ENDLESS_THREADS : FEW_THREADS + pool.lanes[lane].growth;
}

/* A lookup holds a socket, so most of the process's descriptors are kept for the program. */
static int lane_ceiling(void)
{
    struct rlimit files = {0};
    sys(prlimit64, 0, RLIMIT_NOFILE, NULL, &files);
    return (int)min_of(files.rlim_cur / 4, MOST_THREADS);
}

/* Each job that its lane has room for gets a thread of its own, so any job will do. The caller
 * holds the pool's lock. */
static struct job *job_next(void)
{
    for (enum lane lane = 0; lane < LANES; lane++) {
        struct link *first = pool.lanes[lane].queued.first;
        if (first && pool.lanes[lane].running < lane_limit(lane)) {
            list_remove(&pool.lanes[lane].queued, first);
            pool.lanes[lane].running++;
            return container_of(first, struct job, link);
        }
    }
    return NULL;
}

/* Marks the job done, and returns the coroutine that must be woken, if any. The caller holds the
 * pool's lock. */
static routine_t *job_end(struct job *job)
{
    routine_t *co = job->parked && wait_claim(job->parked) ? job->parked : NULL;
    job->state = JOB_DONE;
    if (co)
        co->ctx.result = 0;
    return co;
}

void jobs_conclude(struct list *done)
{
    /* A loop is nudged after the last of a run of its coroutines, so that it finds them all. */
    env_t *owed = NULL;
    while (done->first) {
        struct job *job = container_of(done->first, struct job, link);
        list_remove(done, &job->link);
        spin_take(&pool.lock);
        pool.delegated--;
        routine_t *co = job_end(job);
        spin_drop(&pool.lock);
        if (!co)
            continue;
        if (owed && owed != co->env)
            env_nudge(owed);
        owed = co->env;
        inbox_post_quietly(co);
    }
    if (owed)
        env_nudge(owed);
}

/* The caller holds the pool's lock, which this may drop for a while. */
static void job_perform(struct helper *self, struct job *job)
{
    enum lane lane = job->lane;
    job->state = JOB_RUNNING;
    job->helper = self;
    spin_drop(&pool.lock);
    job->run(job);

    spin_take(&pool.lock);
    pool.lanes[lane].running--;
    pool.lanes[lane].jobs--;
    bool disowned = job->state == JOB_DISOWNED;
    routine_t *co = job_end(job);
    spin_drop(&pool.lock);
    if (co)
        wait_wake_slow(NULL, co);
    if (disowned)
        job->discard(job);
    spin_take(&pool.lock);
}

static void *helper_main(void *unused)
{
    struct helper self = {.thread_id = sys(gettid, 0)};
    spin_take(&pool.lock);
    do {
        for (struct job *job; (job = job_next());)
            job_perform(&self, job);
        self.called = false;
        list_push(&pool.idle, &self.link);
        for (int64_t until = deadline_after(IDLE_TIME); !self.called && !deadline_passed(until);) {
            spin_drop(&pool.lock);
            kthread_sleep(&self.called, false, until);
            spin_take(&pool.lock);
        }
    } while (self.called);
    list_remove(&pool.idle, &self.link);
    pool.threads--;
    spin_drop(&pool.lock);
    return unused;
}

/* Takes the helper that has been idle least, so that the others can time out. The caller holds the
 * pool's lock. */
static struct helper *idle_take(void)
{
    if (!pool.idle.first)
        return NULL;
    struct helper *helper = container_of(pool.idle.first->prev, struct helper, link);
    list_remove(&pool.idle, &helper->link);
    helper->called = true;
    return helper;
}

static void job_unqueue(struct job *job)
{
    list_remove(&pool.lanes[job->lane].queued, &job->link);
    pool.lanes[job->lane].jobs--;
}

/* Calls an idle helper or starts a new one, and returns false if neither can be had. The caller
 * holds the pool's lock, which this releases. */
static bool helper_summon(void)
{
    struct helper *helper = idle_take();
    pool.threads += !helper;
    spin_drop(&pool.lock);
    pthread_t thread;
    if (helper)
        kthread_wake(&helper->called);
    if (helper || !kthread_start(KTHREAD_HELPER, helper_main, NULL, &thread))
        return true;
    spin_take(&pool.lock);
    pool.threads--;
    spin_drop(&pool.lock);
    return false;
}

/* The caller holds the pool's lock, which this may drop for a while. */
static void lane_grow(enum lane lane)
{
    if (pool.lanes[lane].jobs <= lane_limit(lane) || lane_limit(lane) >= lane_ceiling())
        return;
    pool.lanes[lane].growth++;
    helper_summon();
    spin_take(&pool.lock);
}

static bool job_delegate(struct job *job)
{
    job->state = JOB_RUNNING;
    spin_take(&pool.lock);
    bool busy = pool.lanes[job->lane].jobs >= FEW_THREADS;
    pool.delegated++;
    spin_drop(&pool.lock);
    return job->delegate(job, busy);
}

static int job_submit(struct job *job)
{
    job->stop = 0;
    job->interrupted = job->may_grow_lane = false;
    job->parked = NULL;
    if (job->delegate && job_delegate(job))
        return 0;
    job->state = JOB_QUEUED;
    spin_take(&pool.lock);
    if (job->delegate)
        pool.delegated--;
    list_push(&pool.lanes[job->lane].queued, &job->link);
    if (!pool.lanes[job->lane].jobs++)
        pool.lanes[job->lane].growth = 0;
    bool has_room = pool.lanes[job->lane].jobs <= lane_limit(job->lane);
    job->may_grow_lane = !has_room && (job->lane == LANE_FILE || job->lane == LANE_LOOKUP);
    if (!has_room) {
        spin_drop(&pool.lock);
        return 0;
    }
    if (helper_summon())
        return 0;

    spin_take(&pool.lock);
    bool hopeless =
        job->state == JOB_QUEUED && (job->lane == LANE_ENDLESS || !pool.lanes[job->lane].running);
    if (hopeless)
        job_unqueue(job);
    spin_drop(&pool.lock);
    return hopeless ? EAGAIN : 0;
}

/* Lets go of a job if it can; otherwise hurries it, and returns false. The caller holds the pool's
 * lock. */
static bool job_leave(struct job *job)
{
    if (job->state == JOB_QUEUED) {
        job_unqueue(job);
        job->state = JOB_LOST;
    } else if (job->state == JOB_RUNNING && job->discard) {
        job->state = JOB_DISOWNED;
    } else if (job->state == JOB_RUNNING && job->lane == LANE_ENDLESS && !job->interrupted) {
        store_ordered(&job->stop, 1);
        job->interrupted = interrupt_thread(job->helper->thread_id);
    }
    return job->state != JOB_RUNNING;
}

/* Releases the pool's lock, after job_leave has succeeded. */
static void job_drop(struct job *job)
{
    bool ours = job->state != JOB_DISOWNED;
    spin_drop(&pool.lock);
    if (ours && job->discard)
        job->discard(job);
}

/* The helper may be using the coroutine's memory, so its release has to wait. */
static void job_abandon(routine_t *co, void *arg)
{
    struct job *job = arg;
    (void)co;
    spin_take(&pool.lock);
    job->parked = NULL;
    for (unsigned tries = 0; !job_leave(job);) {
        spin_drop(&pool.lock);
        spin_pause(&tries);
        spin_take(&pool.lock);
    }
    job_drop(job);
}

/* The caller holds the pool's lock, which this may drop for a while. */
static int job_park(routine_t *co, struct job *job, const char *what)
{
    bool untold = job->stop && !job->interrupted;
    int64_t patience = job->may_grow_lane ? QUEUE_PATIENCE : untold ? RETELL_INTERVAL : -1;
    int error = wait_begin(co->env, what, deadline_after(patience));
    if (error)
        return error;
    job->parked = co;
    spin_drop(&pool.lock);
    error = wait_park(co->env);
    spin_take(&pool.lock);
    job->parked = NULL;
    if (!job->may_grow_lane || !wait_timed_out(co, error))
        return error;
    job->may_grow_lane = false;
    if (job->state == JOB_QUEUED)
        lane_grow(job->lane);
    return 0;
}

/* Starting a helper calls the allocator, and a lookup on one may need the loader. */
static bool job_must_stay(const struct job *job)
{
    return switch_in_doubt() && (!may_switch() || (job->lane == LANE_LOOKUP && loader_is_ours()));
}

static void job_run_here(routine_t *co, struct job *job)
{
    bool hooks = co->hooks;
    co->hooks = false;
    job->stop = 0;
    job->run(job);
    co->hooks = hooks;
}

int job_run(struct job *job, const char *what, int *interrupted)
{
    routine_t *co = routine_peek();
    env_settle_fork();
    int error = wait_permit(co->env, what);
    if (interrupted)
        *interrupted = 0;
    if (!error && job_must_stay(job)) {
        job_run_here(co, job);
        return 0;
    }
    if (!error && !cleanup_push(co, job_abandon, job))
        error = ENOMEM;
    else if (!error && (error = job_submit(job)))
        cleanup_pop(co);
    if (error) {
        if (job->discard)
            job->discard(job);
        return error;
    }
    bool shielded = co->shielded;
    spin_take(&pool.lock);
    while (job->state == JOB_QUEUED || job->state == JOB_RUNNING) {
        int result = job_park(co, job, what);
        if (result && job->state != JOB_DONE) {
            error = error ? error : result;
            job_leave(job);
            co->shielded = true;
        }
    }
    co->shielded = shielded;
    cleanup_pop(co);
    if (job->state != JOB_DONE) {
        job_drop(job);
        return error ? error : EINTR;
    }
    spin_drop(&pool.lock);
    if (interrupted)
        *interrupted = error;
    return 0;
}

static void job_lose(routine_t *co, void *unused)
{
    (void)unused;
    struct job *job = cleanup_find(co, job_abandon);
    if (!job)
        return;
    if (job->state != JOB_DONE) {
        job->state = JOB_LOST;
        job->discard = NULL; /* What it holds may be half made. */
    }
    if (co->state == ROUTINE_PARKED)
        wait_interrupt(co->env, co, 0);
}

void helper_after_fork(env_t *survivor)
{
    if (survivor && (pool.threads || pool.delegated)) {
        job_lose(survivor->main, NULL);
        table_for_each(survivor, job_lose, NULL);
    }
    pool = (typeof(pool)){0};
}
