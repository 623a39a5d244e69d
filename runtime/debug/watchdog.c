/* The watchdog is a thread that looks at every loop now and then, and names a coroutine that has
 * not switched. */
#include "base/clock.h"
#include "base/kthread.h"
#include "base/log.h"
#include "base/pool.h"
#include "core/env.h"
#include "core/specific.h"

#include <errno.h>
#include <string.h>

enum { LOOKS_PER_LIMIT = 4 };

#ifdef UNDER_TSAN
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
#define RACY_READS(edge) AnnotateIgnoreReads##edge(__FILE__, __LINE__)
#else
#define RACY_READS(edge) ((void)0)
#endif

/* A sample is what the watchdog last saw of one env. */
struct sample {
    uint64_t switches;
    int64_t since;
    bool reported;
};

static struct {
    spin_t lock;    /* This guards the fields below. */
    spin_t running; /* This is spin_epoch while the thread exists, and so stale after a fork. */
    uint32_t changes;
    int64_t limit;
} watchdog;

/* Reads another thread's state as it changes. A name is freed under memory_lock, so holding that
 * keeps it mapped. */
static void env_sample(env_t *env, struct sample *last, int64_t now, int64_t limit)
{
    uint64_t switches = load_relaxed(&env->switches);
    routine_t *co = load_relaxed(&env->current);
    if (!last->since || switches != last->switches || !load_relaxed(&env->post.in_use) || !co ||
        co == env->main || load_relaxed(&env->post.asleep) != ENV_AWAKE) {
        *last = (struct sample){switches, now, false};
    } else if (now - last->since > limit && !last->reported) {
        last->reported = true;
        spin_take(&memory_lock);
        struct routine_label label = routine_label(co);
        spin_drop(&memory_lock);
        log_line("watchdog: %s has held its thread for %lld ms", label.text,
                 (now - last->since) / MILLISECOND);
    }
}

static void *watchdog_main(void *unused)
{
    struct sample *samples = NULL; /* The oldest env comes first. */
    size_t capacity = 0;
    for (;;) {
        spin_take(&watchdog.lock);
        int64_t limit = watchdog.limit;
        uint32_t changes = watchdog.changes;
        if (limit < 0)
            watchdog.running = 0;
        spin_drop(&watchdog.lock);
        if (limit < 0)
            break;

        env_t *newest = env_list();
        size_t count = 0;
        for (env_t *env = newest; env; env = env->post.next)
            count++;
        if (count > capacity) {
            void *more = pool_grow(samples, capacity * sizeof *samples, count * sizeof *samples);
            samples = more ? more : samples;
            capacity = more ? count : capacity;
        }
        int64_t now = clock_now();
        RACY_READS(Begin);
        for (env_t *env = newest; env; env = env->post.next)
            if (--count < capacity)
                env_sample(env, &samples[count], now, limit);
        RACY_READS(End);
        kthread_sleep(&watchdog.changes, changes, deadline_after(limit / LOOKS_PER_LIMIT));
    }
    pool_free(samples, capacity * sizeof *samples);
    return unused;
}

int co_watchdog(co_time_t limit)
{
    if (limit >= 0 && limit < MILLISECOND)
        return EINVAL;
    spin_take(&watchdog.lock);
    bool start = limit >= 0 && watchdog.running != spin_epoch;
    if (start)
        watchdog.running = spin_epoch;
    watchdog.limit = limit;
    counter_add(&watchdog.changes, 1);
    spin_drop(&watchdog.lock);
    kthread_wake(&watchdog.changes);
    pthread_t thread;
    int error = start ? kthread_start(KTHREAD_HELPER, watchdog_main, NULL, &thread) : 0;
    if (error)
        store_relaxed(&watchdog.running, 0);
    return error;
}
