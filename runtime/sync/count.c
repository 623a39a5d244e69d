/* A semaphore and a wait group are each a count and a queue. The queue's lock guards every field.
 */
#include "sync/object.h"

#include <limits.h>

struct co_sem {
    struct waitq queue;
    unsigned count; /* This is 0 while anyone waits: a unit goes straight to the oldest waiter. */
    /* A waiter that has been granted a unit gives it back if it is released before it runs. So
     * after co_sem_free, the last such waiter frees the memory. */
    unsigned grants;
    bool freed;
};

struct co_waitgroup {
    struct waitq queue;
    int64_t count;
};

co_sem_t *co_sem_alloc(unsigned count)
{
    co_sem_t *sem = object_new(sizeof *sem);
    if (sem)
        sem->count = count;
    return sem;
}

int co_sem_free(co_sem_t *sem)
{
    if (!sem)
        return EINVAL;
    spin_t *held = waitq_lock(env_peek(), &sem->queue);
    bool deferred = sem->freed = sem->grants && !waitq_peek(&sem->queue.waiters, NULL);
    spin_drop(held);
    return deferred ? 0 : object_free(sem, sizeof *sem, NULL);
}

static void grant_settle(env_t *env, co_sem_t *sem)
{
    spin_t *held = waitq_lock(env, &sem->queue);
    bool last = --sem->grants == 0 && sem->freed;
    spin_drop(held);
    if (unlikely(last))
        object_free(sem, sizeof *sem, NULL);
}

static void unit_give_back(routine_t *co, void *sem)
{
    if (!co->ctx.result) {
        co_sem_post(sem);
        grant_settle(co->env, sem);
    }
}

int co_sem_wait(co_sem_t *sem, co_time_t timeout)
{
    OBJECT_ENTER(sem);
    if (sem->count) {
        sem->count--;
        return object_leave(held, 0);
    }
    routine_t *co = env->current;
    int error = wait_for_grant(env, &sem->queue, held, "semaphore", timeout, NULL, unit_give_back);
    if (!error)
        grant_settle(co->env, sem);
    return error;
}

int co_sem_post(co_sem_t *sem)
{
    OBJECT_ENTER(sem);
    if (sem->count == UINT_MAX)
        return object_leave(held, EOVERFLOW);
    struct waiter *waiter = waitq_claim(env, &sem->queue.waiters);
    ++*(waiter ? &sem->grants : &sem->count);
    spin_drop(held);
    if (waiter)
        wait_wake(env, waiter->co, 0);
    return 0;
}

co_waitgroup_t *co_waitgroup_alloc(void)
{
    return object_new(sizeof(co_waitgroup_t));
}

int co_waitgroup_free(co_waitgroup_t *group)
{
    return object_free(group, sizeof *group, NULL);
}

int co_waitgroup_add(co_waitgroup_t *group, int delta)
{
    OBJECT_ENTER(group);
    if (group->count + delta < 0)
        return object_leave(held, EINVAL);
    group->count += delta;
    if (group->count)
        return object_leave(held, 0);
    waitq_wake_all(env, &group->queue.waiters, held, 0);
    return 0;
}

int co_waitgroup_done(co_waitgroup_t *group)
{
    return co_waitgroup_add(group, -1);
}

int co_waitgroup_wait(co_waitgroup_t *group, co_time_t timeout)
{
    OBJECT_ENTER(group);
    if (!group->count)
        return object_leave(held, 0);
    return wait_on(env, &group->queue.waiters, held, "wait group", deadline_after(timeout), NULL);
}
