/* What the objects in sync/ have in common: each starts with a waitq, whose lock guards it all. */
#ifndef SYNC_OBJECT_H
#define SYNC_OBJECT_H

#include "core/wait.h"

#include <errno.h>

/* Zeroed. Sets errno on failure. */
void *object_new(size_t size);

/* `more` is the object's second queue, or NULL. Returns 0, EINVAL or EBUSY. */
int object_free(void *object, size_t size, struct list *more);

/* Declares `env`, and `held` for the object's lock; or returns an error. */
#define OBJECT_ENTER(object)                                                                       \
    if (unlikely(!(object)))                                                                       \
        return EINVAL;                                                                             \
    env_t *env = env_get();                                                                        \
    if (unlikely(!env))                                                                            \
        return ENOMEM;                                                                             \
    spin_t *held = lock_take(&((struct waitq *)(object))->lock, env->holder)

INLINE int object_leave(spin_t *held, int result)
{
    spin_drop(held);
    return result;
}

/* wait_on, for a waiter who is handed something when it is woken. If it is released before it can
 * run, give_back(co, queue) is called; co->ctx.result is then 0 if it had been woken. */
static inline int wait_for_grant(env_t *env, struct waitq *queue, spin_t *held, const char *what,
                                 co_time_t timeout, void *data,
                                 void (*give_back)(routine_t *, void *))
{
    struct wait *wait = wait_of(env->current);
    if (unlikely(!wait))
        return object_leave(held, ENOMEM);
    env->current->ctx.result = ETIMEDOUT;
    wait->abandon = (struct abandon){give_back, queue};
    int error = wait_on(env, &queue->waiters, held, what, deadline_after(timeout), data);
    wait->abandon.fn = NULL;
    return error;
}

#endif
