#include "hook/contend.h"

#include "core/table.h"
#include "core/wait.h"

#define FIRST_POLL (50 * MICROSECOND)
#define SLOWEST_POLL (10 * MILLISECOND)

/* A wake that was spent on a waiter who is leaving goes to the next. */
static void wake_pass_on(routine_t *co, void *object)
{
    (void)co;
    contest_wake(object, ADDRESS_ANY, 1);
}

static int contend_once(const struct contest *contest, void *object, routine_t *co, int64_t until,
                        int *wait_error)
{
    *wait_error = address_enlist(co->env, object, contest->mask, contest->what, until);
    int result = contest->attempt(object);
    if (*wait_error) {
        if (result == EBUSY)
            wait_be_fair(co->env);
        return result;
    }
    bool pushed = cleanup_push(co, wake_pass_on, object);
    if (result == EBUSY)
        *wait_error = wait_park(co->env);
    else if (address_retract(co->env))
        wake_pass_on(co, object);
    if (pushed)
        cleanup_pop(co);
    return result == EBUSY ? contest->attempt(object) : result;
}

int contend(const struct contest *contest, void *object, int64_t deadline)
{
    routine_t *co = routine_peek();
    bool shielded = co->shielded;
    co->shielded |= !contest->interruptible;
    int result = EBUSY;
    for (int64_t patience = FIRST_POLL; result == EBUSY;) {
        int64_t until = contest->needs_polling && contest->needs_polling(object)
                            ? deadline_after(patience)
                            : NEVER;
        int error;
        result = contend_once(contest, object, co, min_of(until, deadline), &error);
        patience = error ? min_of(2 * patience, SLOWEST_POLL) : FIRST_POLL;
        if (result == EBUSY && error && (deadline_passed(deadline) || wait_check(co))) {
            result = error == ECANCELED ? error : ETIMEDOUT;
            wake_pass_on(co, object);
        }
    }
    co->shielded = shielded;
    return result;
}

int contend_until(const struct contest *contest, void *object, clockid_t clock,
                  const struct timespec *time)
{
    if (!clock_is_supported(clock))
        return EINVAL;
    int result = contest->attempt(object);
    if (result != EBUSY)
        return result;
    if (time && !nanoseconds_valid(time))
        return EINVAL;
    return contend(contest, object, time ? deadline_at(clock, time) : NEVER);
}

int owner_thread(void)
{
    static THREAD_LOCAL int thread_id;
    static THREAD_LOCAL spin_t epoch; /* changes at fork, as the id does */
    if (unlikely(epoch != spin_epoch)) {
        thread_id = (int)sys(gettid, 0);
        epoch = spin_epoch;
    }
    return thread_id;
}

uint32_t owner_tag(void)
{
    routine_t *co = routine_peek();
    return co && !(co->flags & ROUTINE_MAIN) ? table_slot(co) : 0;
}
