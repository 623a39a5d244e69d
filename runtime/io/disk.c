#include "io/disk.h"

#include "base/clock.h"
#include "base/kthread.h"
#include "base/linux.h"
#include "io/uring.h"

#include <fcntl.h>

#define IDLE_TIME SECOND
/* A crowd's calls end together, so an empty ring does not show that the crowd has gone. */
#define CROWD_MEMORY (100 * MILLISECOND)
#define RETRY_INTERVAL (10 * SECOND)

/* The lock guards the other fields. */
static struct {
    spin_t lock;
    struct list queued;
    int jobs; /* This counts both the queued and the submitted. */
    bool has_thread;
    uint32_t asleep;  /* This is a futex, on which the ring waits. */
    int64_t retry_at; /* After a ring has failed, no job is taken until then. */
    int64_t crowded_until;
} disk;

static void conclude(struct list *done)
{
    spin_take(&disk.lock);
    list_for_each(link, done)
        disk.jobs--;
    spin_drop(&disk.lock);
    jobs_conclude(done);
}

static void result_note(struct list *done, struct call_job *job, long result)
{
    job->result = result;
    list_push(done, &job->job.link);
}

/* Returns whether the wait on `asleep` has ended. */
static bool results_deliver(struct uring *ring)
{
    struct list done = {0};
    bool woken = false;
    void *job;
    for (long result; uring_take(ring, &job, &result);) {
        if (job)
            result_note(&done, job, result);
        else
            woken = true;
    }
    if (done.first)
        conclude(&done);
    return woken;
}

/* The caller holds the lock. */
static struct call_job *queued_take(void)
{
    struct link *first = disk.queued.first;
    list_remove(&disk.queued, first);
    return container_of(first, struct call_job, job.link);
}

/* Returns true once the thread has been idle for long enough, and is no longer the disk thread; or
 * false if the ring can no longer be used. */
static bool serve(struct uring *ring)
{
    bool listening = false;
    for (int64_t idle_until = 0;;) {
        spin_take(&disk.lock);
        if (disk.jobs) {
            idle_until = 0;
        } else if (!idle_until) {
            idle_until = deadline_after(IDLE_TIME);
        } else if (deadline_passed(idle_until)) {
            disk.has_thread = false;
            spin_drop(&disk.lock);
            return true;
        }
        while (disk.queued.first && uring_room(ring) > 1) {
            struct call_job *job = queued_take();
            uring_add_call(ring, &job->call, job);
        }
        bool sleeps = !disk.queued.first;
        store_ordered(&disk.asleep, sleeps);
        spin_drop(&disk.lock);
        if (sleeps && !listening) {
            uring_add_futex_wait(ring, &disk.asleep, true);
            listening = true;
        }
        if (!uring_is_allowed() || !uring_enter(ring, sleeps ? IDLE_TIME : 0))
            return false;
        store_ordered(&disk.asleep, false);
        listening &= !results_deliver(ring);
    }
}

/* Hands back the jobs that the kernel has not seen, and waits for the rest without entering the
 * ring. `ring` is NULL if none could be opened. */
static void give_up(struct uring *ring)
{
    struct list refused = {0};
    for (void *job; ring && uring_retract(ring, &job);)
        if (job)
            result_note(&refused, job, -EAGAIN);
    spin_take(&disk.lock);
    disk.retry_at = NEVER;
    while (disk.queued.first)
        result_note(&refused, queued_take(), -EAGAIN);
    spin_drop(&disk.lock);
    conclude(&refused);
    /* With no more jobs taken, only this thread changes the count. */
    while (ring && disk.jobs) {
        kthread_sleep(&(uint32_t){0}, 0, deadline_after(MILLISECOND));
        results_deliver(ring);
    }
    spin_take(&disk.lock);
    disk.retry_at = deadline_after(RETRY_INTERVAL);
    disk.has_thread = false;
    spin_drop(&disk.lock);
}

static void *disk_main(void *unused)
{
    struct uring ring;
    if (!uring_open(&ring)) {
        give_up(NULL);
        return unused;
    }
    if (!serve(&ring))
        give_up(&ring);
    uring_close(&ring);
    return unused;
}

/* The ring makes the buffered writes to a file one at a time. */
static bool suits_ring(const struct sys_call *call)
{
    return uring_is_allowed() &&
           (call->number != SYS_pwritev || sys(fcntl, call->arg[0], F_GETFL) & O_DIRECT);
}

/* The caller holds the lock. */
static bool is_wanted(bool helpers_are_busy)
{
    int64_t now = clock_now();
    if (helpers_are_busy || disk.jobs >= FEW_THREADS)
        disk.crowded_until = now + CROWD_MEMORY;
    return now < disk.crowded_until && now >= disk.retry_at && disk.jobs < URING_CAPACITY - 1;
}

bool disk_take(struct job *job, bool helpers_are_busy)
{
    spin_take(&disk.lock);
    bool wanted = is_wanted(helpers_are_busy);
    spin_drop(&disk.lock);
    if (!wanted || !suits_ring(&((struct call_job *)job)->call))
        return false;
    spin_take(&disk.lock);
    if (!is_wanted(helpers_are_busy)) {
        spin_drop(&disk.lock);
        return false;
    }
    list_push(&disk.queued, &job->link);
    disk.jobs++;
    bool starts = !disk.has_thread, wakes = exchange(&disk.asleep, false);
    disk.has_thread = true;
    spin_drop(&disk.lock);
    pthread_t thread;
    if (starts && kthread_start(KTHREAD_HELPER, disk_main, NULL, &thread))
        give_up(NULL);
    else if (wakes)
        sys(futex, &disk.asleep, FUTEX_WAKE, INT32_MAX);
    return true;
}

void disk_after_fork(void)
{
    disk = (typeof(disk)){0};
}
