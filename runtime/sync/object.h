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
                                 co_time_t timeout, void *data, cleanup_fn *give_back)
{
    routine_t *co = env->current;
    if (unlikely(!cleanup_push(co, give_back, queue)))
        return object_leave(held, ENOMEM);
    co->ctx.result = ETIMEDOUT;
    int error = wait_on(env, &queue->waiters, held, what, deadline_after(timeout), data);
    cleanup_pop(co);
    return error;
}

#endif
