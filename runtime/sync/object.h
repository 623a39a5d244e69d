/* Each object in sync/ starts with a waitq, whose lock guards the whole object. */
#ifndef SYNC_OBJECT_H
#define SYNC_OBJECT_H

#include "core/wait.h"

/* Returns a zeroed object, or sets errno and returns NULL. */
void *object_new(size_t size);

/* Frees an object that nobody waits on, and takes its lock to tell. `more` is the object's second
 * queue, or NULL. Returns 0, EINVAL or EBUSY. */
int object_free(void *object, size_t size, struct list *more);

/* Takes the object's lock if it is biased to this thread. Either argument may be NULL. */
INLINE bool object_lock_fast(const env_t *env, void *object)
{
    return likely(env) && likely(object) &&
           lock_take_biased(&((struct waitq *)object)->lock, env->holder);
}

/* Declares `env`, and takes the object's lock as `held`. On an error it returns from the caller. */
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

/* Pushes a clean-up that gives back what a coroutine has of an object. The child of a fork runs it
 * too, for a task that is left behind. Returns false if memory has run out. */
INLINE bool object_cleanup_push(routine_t *co, cleanup_fn *fn, void *object)
{
    return likely(cleanup_push(co, fn, object)) && (co->wait->cleanup->is_local = true);
}

/* This is wait_on for a waiter that is granted something when it is woken. It drops the object's
 * lock, `held`. If the waiter is released before it can run, give_back(co, queue) is called with no
 * lock held, and co->ctx.result is then 0 if the waiter had been woken. */
static inline int wait_for_grant(env_t *env, struct waitq *queue, spin_t *held, const char *what,
                                 co_time_t timeout, void *data, cleanup_fn *give_back)
{
    routine_t *co = env->current;
    if (unlikely(!object_cleanup_push(co, give_back, queue)))
        return object_leave(held, ENOMEM);
    co->ctx.result = ETIMEDOUT;
    int error = wait_on(env, &queue->waiters, held, what, deadline_after(timeout), data);
    cleanup_pop(co);
    return error;
}

#endif
