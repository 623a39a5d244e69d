#include "core/loop.h"

#include "base/kthread.h"
#include "core/trim.h"
#include "core/wait.h"

#include <stdlib.h>

#define POLL_INTERVAL (100 * MICROSECOND)
#define CALLBACK_INTERVAL (800 * MICROSECOND)
#define STEP_TIME (500 * MICROSECOND)
/* A stack that nobody has needed for one whole interval goes back to the system. */
#define TRIM_INTERVAL (500 * MILLISECOND)
#define LONG_ROUND (10 * MILLISECOND)
#define CROWD_LATE (30 * MICROSECOND)
#define FUTEX_EARLY (8 * MICROSECOND)
enum { CROWD = 2048, CROWD_WITH_IO = 128, KEPT_STACK_BYTES = 2 << 20, KEPT_SPARES = 1024 };

/* This is the driver that loop_take_over has claimed. It is set while the process has one thread.
 */
static routine_t *taken_driver;

static bool caches_large(const env_t *env)
{
    return env->stacks.bytes > KEPT_STACK_BYTES || env->spares.count > KEPT_SPARES;
}

static void memory_trim(env_t *env, int64_t now)
{
    if (env->loop.trim_at == NEVER ? caches_large(env) : now >= env->loop.trim_at) {
        stack_cache_age(&env->stacks);
        if (env->loop.trim_at != NEVER)
            table_flush(env, 0);
        env->loop.purging = true;
        env->loop.trim_at = caches_large(env) ? now + TRIM_INTERVAL : NEVER;
    }
    if (unlikely(env->loop.purging))
        env->loop.purging = stack_purge();
    trim_tend(env, now);
}

void loop_rest(env_t *env)
{
    if (!env->loop.depth && env->current == env->main && caches_large(env)) {
        stack_cache_shrink(&env->stacks, 0);
        table_flush(env, 0);
    }
}

/* Reading the clock costs four switches, so a round counts switches instead. Its size follows how
 * long the last one took, which keeps timers and I/O on time however slow the coroutines are. */
static void round_resize(env_t *env, int64_t now)
{
    int64_t took = now - env->sched.round_began;
    int used = env->sched.round_size - env->sched.budget - env->sched.reserve;
    if (took > ROUND_TIME && used)
        env->sched.round_size = (int)(used * ROUND_TIME / took);
    else if (used >= env->sched.round_size)
        env->sched.round_size = min_of(2 * env->sched.round_size, ROUND_MAX);
    env->sched.round_size = max_of(env->sched.round_size, ROUND_MIN);
}

/* Returns true if there was a request, which the loop's caller may have to act on. */
static bool mail_handle(env_t *env, int64_t now)
{
    unsigned requests = 0;
    inbox_read(env);
    if (unlikely(load_relaxed(&env->post.requests))) {
        env_settle_fork();
        requests = exchange(&env->post.requests, 0);
        env->loop.stopping |= requests & REQUEST_STOP;
        if (requests & REQUEST_CALL && load_relaxed(&interposer.after_handlers))
            load_relaxed (&interposer.after_handlers)(env);
    }
    if (env->loop.poller && unlikely(now >= env->loop.poller->due || requests & REQUEST_RECHECK))
        env->loop.poller->tend(env, now, requests & REQUEST_RECHECK);
    return requests;
}

static int64_t next_due(env_t *env, int64_t now)
{
    int64_t due = wheel_next(&env->timers);
    due = min_of(due, env->loop.trim_at);
    due = min_of(due, env->trim.due);
    if (env->loop.poller)
        due = min_of(due, env->loop.poller->due);
    if (unlikely(env->sched.starved.first))
        due = min_of(due, now + 10 * MILLISECOND);
    return unlikely(env->loop.purging) ? now : due;
}

static int64_t futex_deadline(const env_t *env, int64_t now, int64_t until)
{
    if (until >= NEVER - CROWD_LATE)
        return NEVER;
    /* The kernel may add 50 microseconds, and the wheel has already rounded up. But in a crowd
     * timers come so thick that waking later saves wake-ups, and the median is still before
     * nanosleep's. */
    if (env->crowded && until - now < CROWD_LATE)
        return until + CROWD_LATE;
    return until - FUTEX_EARLY > now ? until - FUTEX_EARLY : until;
}

static void loop_sleep(env_t *env, int64_t now, int64_t until)
{
    struct env_post *post = &env->post;
    /* This store and the loads after it pair with env_nudge. */
    store_ordered(&post->asleep, env->loop.poller ? ENV_IN_POLLER : ENV_IN_FUTEX);
    if (!inbox_has_mail(env) && !load_ordered(&post->requests)) {
        if (env->loop.poller)
            env->loop.poller->poll(env, until);
        else
            kthread_sleep(&post->asleep, ENV_IN_FUTEX, futex_deadline(env, now, until));
        counter_add(&env->loop.wakeups, 1);
    }
    store_relaxed(&post->asleep, ENV_AWAKE);
}

/* A wait is dated by the start of its round. After a long round, that is far too early for whoever
 * ran last. */
static COLD void waits_redate(env_t *env, int64_t now)
{
    if (!env->sched.round_began)
        env->loop.first_round_at = now;
    routine_t *last[] = {env->main, env->sched.last_to_leave};
    for (size_t i = 0; i < count_of(last); i++)
        if (last[i] && load_acquire(&last[i]->state) == ROUTINE_PARKED &&
            load_relaxed(&last[i]->env) == env && last[i]->wait &&
            last[i]->wait->parked_at == env->sched.round_began)
            last[i]->wait->parked_at = now;
}

void loop_gather(env_t *env, int64_t until)
{
    int64_t now = clock_now();
    if (unlikely(now - env->sched.round_began > LONG_ROUND))
        waits_redate(env, now);
    round_resize(env, now);
    env->loop.rounds++;
    /* System calls push much more out of the cache than switches do. */
    env->crowded = env->started > (env->loop.poller ? CROWD_WITH_IO : CROWD);
    unsigned parked = env->sched.parked;
    /* A movable task that wakes goes to the worker's source, not to the run queue. */
    if (mail_handle(env, now) || env->sched.parked != parked)
        until = AT_ONCE;
    memory_trim(env, now);
    if (unlikely(env->sched.starved.first)) {
        task_feed_starved(env, now);
        /* If they have ended, the loop's caller may have nothing left to wait for. */
        until = env->sched.starved.first ? until : AT_ONCE;
    }

    bool idle = !env->sched.runnable.first;
    if (idle && until > now) {
        int64_t due = next_due(env, now);
        until = min_of(until, due);
    }
    if (idle && until > now) {
        loop_sleep(env, now, until);
        env->loop.polled_at = now = clock_now();
        mail_handle(env, now);
    } else if (env->loop.poller &&
               ((idle && !env->sched.source) || now - env->loop.polled_at > POLL_INTERVAL)) {
        env->loop.poller->poll(env, AT_ONCE);
        env->loop.polled_at = now;
    }
    wait_expire_timers(env, now);
    env->sched.round_began = now;
    round_grant(env);
}

inline void loop_collect_deferred(env_t *env)
{
    while (env->sched.deferred) {
        routine_t *co = env->sched.deferred;
        env->sched.deferred = co->next;
        if (co->state == ROUTINE_RUNNABLE)
            sched_ready_movable(env, co);
        else
            task_finish(env, co, 0);
    }
}

INLINE void dispatch(env_t *env)
{
    routine_t *self = env->current, *outer = env->sched.driver;
    env->sched.driver = self;
    routine_t *next = sched_pick(env);
    if (next != self)
        switch_to(env, self, next);
    env->sched.driver = outer;
    loop_collect_deferred(env);
}

static void round_prepare(env_t *env, int64_t until)
{
    loop_collect_deferred(env);
    if (!env->sched.runnable.first && env->sched.source)
        env->sched.source->admit(env);
    if (env->sched.budget <= 0 || !env->sched.runnable.first)
        loop_gather(env, until);
}

static bool loop_has_coroutines(env_t *env)
{
    unsigned main_parked = env->main->state == ROUTINE_PARKED;
    return env->sched.runnable.first || env->sched.parked > main_parked ||
           env->sched.starved.first || env->sched.deferred;
}

void loop_take_over(env_t *env)
{
    taken_driver = env->sched.driver;
    routine_set_state(taken_driver, ROUTINE_RUNNING);
}

/* A process also exits with status 0 when its last thread returns. */
static COLD void loop_run_to_exit(env_t *env)
{
    while (loop_has_coroutines(env)) {
        round_prepare(env, NEVER);
        dispatch(env);
    }
    exit(0);
}

void loop_dispatch(env_t *env)
{
    dispatch(env);
    if (unlikely(taken_driver == env->current))
        loop_run_to_exit(env);
}

static void loop_turn(env_t *env, int64_t until)
{
    round_prepare(env, until);
    loop_dispatch(env);
}

/* Does what loop_sleep does, but leaves the sleep itself to the other event loop. */
static void embedded_sleep(env_t *env)
{
    int64_t now = clock_now(), due = next_due(env, now);
    /* This store and the loads after it pair with env_nudge. */
    store_ordered(&env->post.asleep, ENV_IN_POLLER);
    if (env->sched.runnable.first || env->sched.deferred || inbox_has_mail(env) ||
        load_ordered(&env->post.requests) || due <= now || !env->loop.poller->set_alarm(env, due))
        env_nudge(env);
}

void loop_hand_back(env_t *env)
{
    if (env->loop.embedded && !env->loop.depth && env->current == env->main)
        embedded_sleep(env);
}

/* The wake of a plain wait is inline and nudges nobody, so an embedded loop has no plain waits. */
static void wait_make_slow(routine_t *co, void *unused)
{
    (void)unused;
    if (co->state == ROUTINE_PARKED)
        co->wait->plain = false;
}

/* Outside the loop, co_resume runs coroutines, which may set timers or make others runnable. */
static void embedded_switch(env_t *env, routine_t *from, routine_t *to)
{
    if (from)
        wait_make_slow(from, NULL);
    if (!env->loop.embedded || env->loop.depth)
        return;
    if (to == env->main)
        embedded_sleep(env);
    else
        store_relaxed(&env->post.asleep, ENV_AWAKE);
}

void loop_embed(env_t *env)
{
    env->loop.embedded = env->instrumented = env->spawns_slowly = true;
    env->switcher.embedded_hook = embedded_switch;
    table_for_each(env, wait_make_slow, NULL);
    loop_hand_back(env);
}

void loop_enter(env_t *env)
{
    env->loop.depth++;
    if (unlikely(env->loop.embedded))
        store_relaxed(&env->post.asleep, ENV_AWAKE);
}

void loop_exit(env_t *env)
{
    if (--env->loop.depth)
        return;
    if (unlikely(env->loop.embedded)) {
        memory_trim(env, clock_now());
        loop_hand_back(env);
    } else if (unlikely(env->loop.purging || env->stacks.bytes > STACK_CACHE_WITHOUT_LOOP)) {
        stack_cache_shrink(&env->stacks, STACK_CACHE_WITHOUT_LOOP);
        env->loop.purging = false;
    }
}

static bool stop_consume(env_t *env)
{
    if (load_relaxed(&env->post.requests) & REQUEST_STOP)
        env->loop.stopping |= fetch_and(&env->post.requests, ~REQUEST_STOP) & REQUEST_STOP;
    bool stop = env->loop.stopping;
    env->loop.stopping = false;
    return stop;
}

void loop_run(env_t *env, pfn_co_eventloop_t callback, void *arg)
{
    loop_enter(env);
    while (!stop_consume(env) && (callback || loop_has_coroutines(env))) {
        loop_turn(env, callback ? env->sched.round_began + CALLBACK_INTERVAL : NEVER);
        if (callback && callback(arg) == -1)
            break;
    }
    loop_exit(env);
}

void loop_step(env_t *env)
{
    int64_t now, until = deadline_after(STEP_TIME);
    loop_enter(env);
    loop_collect_deferred(env);
    /* The descriptor stays readable until the poller has taken its events. */
    env->loop.polled_at = 0;
    do {
        loop_gather(env, AT_ONCE);
        loop_dispatch(env);
        now = clock_now();
    } while (env->sched.runnable.first && now < until);
    /* The round is measured now, so that the other loop's time does not count as ours. */
    round_resize(env, now);
    round_grant(env);
    loop_exit(env);
}

int loop_run_for_main(env_t *env)
{
    /* The loop's own calls into libc, and the listener's, are not the caller's business. */
    int saved_errno = *env->errno_at;
    loop_enter(env);
    while (env->main->state != ROUTINE_RUNNING)
        loop_turn(env, NEVER);
    loop_exit(env);
    *env->errno_at = saved_errno;
    return env->main->ctx.result;
}

void loop_end(env_t *env)
{
    inbox_read(env);
    if (env->loop.poller)
        env->loop.poller->end(env);
}
