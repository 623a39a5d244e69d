#include "core/wait.h"

#include "base/pool.h"
#include "core/loop.h"

static_assert(sizeof(struct wait) + sizeof(struct timer) <= WAIT_STORAGE_SIZE,
              "the wait state fits at the top of a stack");

struct wait *wait_of(routine_t *co)
{
    if (likely(co->wait))
        return co->wait;
    void *memory = co->flags & ROUTINE_MAIN     ? co->env->main_wait_storage
                   : co->flags & ROUTINE_SHARED ? pool_alloc(sizeof(struct wait))
                                                : co->stack->wait_storage;
    return memory ? wait_set_up(co, memory) : NULL;
}

struct cleanup *cleanup_new(routine_t *co)
{
    struct wait *wait = wait_of(co);
    if (!wait)
        return NULL;
    if (!wait->cleanup)
        return &wait->first_cleanups[0];
    return wait->cleanup->outer ? pool_alloc(sizeof(struct cleanup)) : &wait->first_cleanups[1];
}

void *cleanup_find(const routine_t *co, cleanup_fn *fn)
{
    for (struct cleanup *at = co->wait ? co->wait->cleanup : NULL; at; at = at->outer)
        if (at->fn == fn)
            return at->arg;
    return NULL;
}

void *wait_scratch(routine_t *co, size_t size)
{
    struct wait *wait = wait_of(co);
    if (!wait)
        return NULL;
    if (!wait->scratch || size > wait->scratch_size) {
        if (wait->scratch)
            pool_free(wait->scratch, wait->scratch_size);
        wait->scratch = pool_alloc(size);
        wait->scratch_size = pool_round(size);
    }
    return wait->scratch;
}

static int64_t scope_deadline(const routine_t *co)
{
    return load_relaxed(&co->alerts) & ALERT_DEADLINE && !co->shielded ? co->wait->deadline : NEVER;
}

bool wait_past_deadline(const routine_t *co)
{
    return deadline_passed(scope_deadline(co));
}

static NOINLINE struct timer *timer_new(const routine_t *co)
{
    struct timer *timer = pool_alloc(sizeof *timer);
    return timer ? timer : spare_timer(co);
}

int wait_check(const routine_t *co)
{
    int error = alert_error(co);
    return !error && wait_past_deadline(co) ? ETIMEDOUT : error;
}

/* How long a refused wait parks before it fails. The first few do not, so that a task can leave
 * quickly. Later, every sleep does, because it sets the pace of some loop. Of the other waits only
 * one in a batch does, because a task may have thousands of different ones to fail. */
static COLD int64_t refusal_pause(struct wait *wait, bool is_sleep)
{
    enum { BATCH = 64 };
    static const int64_t pauses[] = {0, MILLISECOND, 10 * MILLISECOND, 100 * MILLISECOND};
    static_assert(count_of(pauses) * BATCH == UINT8_MAX + 1, "each count has a pause");
    unsigned count = wait->refusals;
    wait->refusals = count == UINT8_MAX ? count + 1 - BATCH : count + 1;
    int64_t pause = pauses[count / BATCH];
    return is_sleep ? pause : count % BATCH ? 0 : min_of(pause, pauses[2]);
}

/* Every wait that is not a plain one begins here. */
INLINE int wait_begin_as(env_t *env, const char *what, int64_t deadline, bool is_sleep)
{
    routine_t *co = env->current;
    if (deadline == AT_ONCE)
        return ETIMEDOUT;
    struct wait *wait = wait_of(co);
    if (unlikely(!wait))
        return ENOMEM;
    if (unlikely(load_ordered(&co->alerts))) {
        int error = wait_check(co);
        int64_t pause = error && error != EINTR ? refusal_pause(wait, is_sleep) : 0;
        if (error && !pause)
            return error;
        int64_t limit = error ? deadline_after(pause) : scope_deadline(co);
        deadline = min_of(deadline, limit);
    }
    if (deadline != NEVER) {
        if (unlikely(!wait->timer) && !(wait->timer = timer_new(co)))
            return ENOMEM;
        wait->timer->owner = co;
        wheel_add(&env->timers, wait->timer, deadline);
        wait->timed = true;
        wait->plain = false;
        round_watch_clock(env);
    }
    wait_open(wait, what);
    return 0;
}

inline int wait_begin(env_t *env, const char *what, int64_t deadline)
{
    return wait_begin_as(env, what, deadline, false);
}

void wait_on_many(routine_t *co, struct waiter *waiters, size_t count)
{
    struct wait *wait = co->wait;
    for (size_t i = 0; i < count; i++)
        waiters[i] = (struct waiter){.co = co};
    wait->others = waiters;
    wait->other_count = count;
    wait->plain = false;
    store_relaxed(&wait->claim, WAIT_ON_MANY);
}

inline int wait_switch(env_t *env)
{
    routine_t *co = env->current;
    wait_mark_parked(env, co);
    env->sched.calls_without_wait = 0;
    if (unlikely(co->flags & ROUTINE_MAIN))
        return loop_run_for_main(env);
    return sched_switch(env, co, co->resumer);
}

static NOINLINE int park_in_doubt(env_t *env)
{
    return may_switch() ? wait_switch(env) : wait_holding_thread(env);
}

inline int wait_park(env_t *env)
{
    return switch_in_doubt() ? park_in_doubt(env) : wait_switch(env);
}

int wait_park_for_input(env_t *env)
{
    return unlikely(loader_is_busy()) ? park_in_doubt(env) : wait_switch(env);
}

/* A caller that retries for want of memory must let the others run, who may free some. */
static COLD int wait_fail(env_t *env, int error)
{
    if (error == ENOMEM)
        wait_be_fair(env);
    return error;
}

int wait_until(env_t *env, const char *what, int64_t deadline)
{
    int error = wait_begin_as(env, what, deadline, true);
    if (unlikely(error))
        return wait_fail(env, error);
    env->current->wait->claim = WAIT_ON_NOTHING;
    return wait_park(env);
}

int wait_permit(env_t *env, const char *what)
{
    int error = wait_check(env->current);
    if (unlikely(error) && error != EINTR && !wait_begin(env, what, NEVER))
        wait_park(env);
    return error;
}

inline int wait_in(env_t *env, struct list *queue, spin_t *held, const char *what, int64_t deadline,
                   void *data)
{
    int error = wait_begin(env, what, deadline);
    if (likely(!error))
        wait_enlist(queue, held, &env->current->wait->own, data);
    spin_drop(held);
    return unlikely(error) ? wait_fail(env, error) : 0;
}

int wait_on(env_t *env, struct list *queue, spin_t *held, const char *what, int64_t deadline,
            void *data)
{
    int error = wait_in(env, queue, held, what, deadline, data);
    return unlikely(error) ? error : wait_switch(env);
}

int wait_on_first(env_t *env, struct list *queue, spin_t *held, const char *what, int64_t deadline,
                  void *data)
{
    int error = wait_begin(env, what, deadline);
    if (likely(!error)) {
        struct waiter *own = &env->current->wait->own;
        wait_enlist(queue, held, own, data);
        list_remove(queue, &own->link);
        list_push_front(queue, &own->link);
    }
    spin_drop(held);
    return unlikely(error) ? wait_fail(env, error) : wait_switch(env);
}
