#include "core/inbox.h"

#include "base/pool.h"
#include "core/wait.h"

struct alert {
    struct alert *next;
    routine_t *co;
    uint64_t id;
};

/* Returns the thread that must look instead, or NULL.
 *
 * A coroutine parks only on its own thread, after reading its alerts. So if it is parked here, this
 * interrupts it; if it is here and not parked, it has yet to read them; and if a thief has it, the
 * alert follows. The state is read first: a thief sets `env` before the task can park there. */
static env_t *alert_heed(env_t *env, routine_t *co, uint64_t id)
{
    bool parked = load_acquire(&co->state) == ROUTINE_PARKED;
    env_t *home = load_ordered(&co->env);
    if (!routine_has_id(co, id))
        return NULL;
    if (home != env)
        return home;
    if (parked)
        wait_heed_alerts(env, co);
    return NULL;
}

static void alert_post(env_t *home, struct alert *alert)
{
    struct alert *newest = load_relaxed(&home->post.alerts);
    do
        alert->next = newest;
    while (!compare_swap(&home->post.alerts, &newest, alert));
    env_nudge(home);
}

int inbox_alert(env_t *env, routine_t *co, uint64_t id)
{
    env_t *home = alert_heed(env, co, id);
    if (!home)
        return 0;
    struct alert *alert = pool_alloc(sizeof *alert);
    if (!alert)
        return ENOMEM;
    *alert = (struct alert){.co = co, .id = id};
    alert_post(home, alert);
    return 0;
}

void inbox_read(env_t *env)
{
    if (!inbox_has_mail(env))
        return;
    routine_t *oldest = NULL;
    for (routine_t *co = exchange(&env->post.woken, NULL), *next; co; co = next) {
        next = co->next;
        co->next = oldest;
        oldest = co;
    }
    for (routine_t *co = oldest, *next; co; co = next) {
        next = co->next;
        if (co->state == ROUTINE_PARKED) {
            wait_end(env, co);
        } else {
            env->started += co->started;
            sched_ready(env, co);
        }
    }
    for (struct alert *alert = exchange(&env->post.alerts, NULL), *next; alert; alert = next) {
        next = alert->next;
        env_t *home = alert_heed(env, alert->co, alert->id);
        if (home)
            alert_post(home, alert);
        else
            pool_free(alert, sizeof *alert);
    }
}
