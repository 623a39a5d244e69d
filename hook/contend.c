#include "hook/contend.h"

#include "core/reentry.h"
#include "core/wait.h"

#define FIRST_POLL (50 * MICROSECOND)
#define SLOWEST_POLL (10 * MILLISECOND)
/* A waiter that has waited this long, and then loses the lock to another, is overdue. */
#define OVERDUE_AFTER MILLISECOND

struct contender {
    const struct lock_ops *ops;
    void *object;
    routine_t *co;
    struct turn *turn; /* NULL if it waits outside the turnstile, and so must poll */
    int64_t deadline, poll_interval;
    bool woken; /* by a release, in the last wait */
};

bool lock_defers(const struct lock_ops *ops, void *object, const struct turn *turn)
{
    return turnstile_defers(object, turn, ops->writers_first) &&
           !(ops->may_be_held && ops->may_be_held(object));
}

bool lock_refuses_try(const struct lock_ops *ops, void *object)
{
    if (!io_parks() || !lock_defers(ops, object, NULL))
        return false;
    wait_be_fair(env_peek());
    return true;
}

static void turn_end(routine_t *co, void *turn)
{
    (void)co;
    turnstile_leave(turn);
}

static void turn_take(struct contender *self)
{
    self->turn = turnstile_join(self->object, self->ops->side);
    if (self->turn && !cleanup_push(self->co, turn_end, self->turn)) {
        turnstile_leave(self->turn);
        self->turn = NULL;
    }
}

/* The first waiter tries the lock, and parks until the next release if that fails. Returns the
 * attempt's result. */
static int contend_as_first(struct contender *self, int *wait_error)
{
    const struct lock_ops *ops = self->ops;
    env_t *env = self->co->env;
    bool defers = self->turn && lock_defers(ops, self->object, self->turn);
    int result = defers ? EBUSY : ops->attempt(self->object);
    if (result != EBUSY)
        return result;
    if (self->turn && self->woken && clock_now() - self->turn->since > OVERDUE_AFTER)
        turnstile_mark_overdue(self->turn);

    bool polls = defers || !self->turn || !ops->needs_polling || ops->needs_polling(self->object);
    int64_t until = polls ? deadline_after(self->poll_interval) : NEVER;
    *wait_error =
        address_enlist(env, self->object, WOKEN_BY_FORK, ops->what, min_of(until, self->deadline));
    if (*wait_error)
        return EBUSY;
    /* A release since the first attempt found nobody to wake. The lock may also have passed to a
     * holder whose release no hook will see. */
    result = defers ? EBUSY : ops->attempt(self->object);
    if (result == EBUSY && (polls || !ops->needs_polling(self->object)))
        *wait_error = wait_park(env);
    else
        address_retract(env);
    self->woken = !*wait_error;
    self->poll_interval = self->woken ? FIRST_POLL : min_of(2 * self->poll_interval, SLOWEST_POLL);
    return result;
}

static int contend_once(struct contender *self, int *wait_error)
{
    if (self->turn && turn_is_void(self->turn)) {
        cleanup_run(self->co);
        turn_take(self);
    }
    if (!self->turn || load_ordered(&self->turn->first))
        return contend_as_first(self, wait_error);
    *wait_error = address_wait(self->co->env, &self->turn->first, 0, WOKEN_BY_FORK, self->ops->what,
                               self->deadline);
    return EBUSY;
}

int lock_contend(const struct lock_ops *ops, void *object, clockid_t clock,
                 const struct timespec *time)
{
    if (time && !nanoseconds_valid(time))
        return EINVAL;
    routine_t *co = routine_peek();
    struct contender self = {.ops = ops,
                             .object = object,
                             .co = co,
                             .deadline = time ? deadline_at(clock, time) : NEVER,
                             .poll_interval = FIRST_POLL};
    bool shielded = co->shielded;
    co->shielded |= !ops->interruptible;
    /* A caller that keeps its thread while it waits would keep the waiters ahead from running. */
    if (!switch_in_doubt() || may_switch())
        turn_take(&self);
    int result, error;
    while (error = 0, (result = contend_once(&self, &error)) == EBUSY) {
        if (error == ENOMEM)
            wait_be_fair(co->env);
        if (error && (deadline_passed(self.deadline) || wait_check(co))) {
            /* A call must not time out on a lock that is free. */
            result = ops->attempt(object);
            if (result == EBUSY)
                result = wait_check(co) == ECANCELED ? ECANCELED : ETIMEDOUT;
            break;
        }
    }
    if (self.turn)
        cleanup_run(co);
    else if (result)
        lock_wake(object, 1); /* It may have taken a wake that was meant for the first waiter. */
    co->shielded = shielded;
    return result;
}
