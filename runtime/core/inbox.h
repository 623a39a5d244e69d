/* Other threads hand a loop its own coroutines through its inbox. Both lists are lock-free stacks,
 * which the loop takes whole: a release by the pusher pairs with the acquire of that exchange. */
#ifndef CORE_INBOX_H
#define CORE_INBOX_H

#include "core/env.h"

/* Sends its thread a coroutine whose wait the caller has claimed, or a new task. The caller must
 * call env_nudge. */
INLINE void inbox_post_quietly(routine_t *co)
{
    env_t *home = co->env;
    routine_t *newest = load_relaxed(&home->post.woken);
    do
        co->next = newest;
    while (!compare_swap(&home->post.woken, &newest, co));
}

/* Does the same, and wakes the loop. */
INLINE void inbox_post(routine_t *co)
{
    env_t *home = co->env;
    inbox_post_quietly(co);
    env_nudge(home);
}

/* Gives `home` a started coroutine of the caller's env, which is not running and is in no queue. */
INLINE void inbox_move(routine_t *co, env_t *home)
{
    co->env->started--;
    store_ordered(&co->env, home);
    inbox_post(co);
}

/* Has the thread of the coroutine with this id look at the alerts that the caller has set.
 * `env` is the caller's, and may be NULL. Returns 0 or ENOMEM. */
int inbox_alert(env_t *env, routine_t *co, uint64_t id);

INLINE bool inbox_has_mail(env_t *env)
{
    return load_ordered(&env->post.woken) || load_ordered(&env->post.alerts);
}

void inbox_read(env_t *env);

#endif
