/* These are the public calls of scopes, whose tree core/scope.h keeps. */
#include "core/scope.h"

#include "base/pool.h"
#include "core/specific.h"
#include "sync/object.h"
#include "workers/worker.h"

#define SHORTAGE_PAUSE (10 * MILLISECOND)

static void stop_waiting(routine_t *co, void *scope)
{
    (void)co;
    scope_drop(env_peek(), scope);
}

/* Waits once in one of the scope's queues. The caller holds the scope's lock as `*held`, and has it
 * again afterwards, perhaps on another thread. */
static int scope_park(co_scope_t *scope, struct list *queue, spin_t **held, int64_t deadline)
{
    env_t *env = env_peek();
    routine_t *co = env->current;
    if (!object_cleanup_push(co, stop_waiting, scope))
        return ENOMEM;
    scope->users++;
    int error = wait_on(env, queue, *held, "scope", deadline, NULL);
    cleanup_pop(co);
    *held = scope_lock(co->env, scope);
    scope->users--;
    return error;
}

static int scope_leave(co_scope_t *scope, spin_t *held, int result)
{
    scope_unlock(env_peek(), scope, held);
    return result;
}

/* The caller is the maker. Nothing but the end of the last task ends this wait. */
static void scope_free(routine_t *co, co_scope_t *scope)
{
    bool shielded = co->shielded;
    co->shielded = true;
    spin_t *held = scope_lock(co->env, scope);
    while (scope->running) {
        spin_drop(held);
        int error = scope_cancel(co->env, scope);
        held = scope_lock(co->env, scope);
        int64_t deadline = error ? deadline_after(SHORTAGE_PAUSE) : NEVER;
        if (scope->running && scope_park(scope, &scope->awaiting_all, &held, deadline) == ENOMEM) {
            spin_drop(held);
            co_sched_yield();
            held = scope_lock(co->env, scope);
        }
    }
    scope->cancelled = true;
    spin_drop(held);
    co->shielded = shielded;
    scope_unlink(co, scope);
    scope_drop(co->env, scope);
}

/* All are cancelled first, since the tasks of one may be waiting for those of another. */
static void free_scopes(routine_t *co)
{
    struct list *scopes = &extra_maker(co)->scopes;
    list_for_each(link, scopes)
        scope_cancel(co->env, container_of(link, co_scope_t, link));
    while (scopes->first)
        scope_free(co, container_of(scopes->first->prev, co_scope_t, link));
}

static co_time_t deadline_to_inherit(const co_scope_t *scope, const routine_t *maker)
{
    bool has_one = load_relaxed(&maker->alerts) & ALERT_DEADLINE && !scope->shielded;
    return has_one ? maker->wait->deadline : CO_FOREVER;
}

co_scope_t *co_scope_alloc(co_workers_t *workers, unsigned limit)
{
    env_t *env = env_get();
    routine_t *co = env ? env->current : NULL;
    struct maker *maker = co ? extra_maker(co) : NULL;
    co_scope_t *scope = maker ? pool_alloc(sizeof *scope) : NULL;
    if (!scope) {
        errno = ENOMEM;
        return NULL;
    }
    *scope = (co_scope_t){.users = 1,
                          .epoch = spin_epoch,
                          .maker_id = routine_id(co),
                          .workers = workers,
                          .limit = limit ? limit : SIZE_MAX,
                          .shielded = co->shielded};
    if (workers)
        scope->lock.owner = LOCK_SHARED;
    scope->deadline = deadline_to_inherit(scope, co);
    maker->free_scopes = free_scopes;
    spin_take(&co->joiner.lock.spin);
    scope->cancelled = alert_error(co) == ECANCELED;
    list_push(&maker->scopes, &scope->link);
    store_relaxed(&co->flags, co->flags | ROUTINE_MAKER);
    task_unlock(co);
    return scope;
}

int co_scope_free(co_scope_t *scope)
{
    if (!scope)
        return EINVAL;
    routine_t *co = routine_peek();
    if (!co || routine_id(co) != scope->maker_id)
        return EPERM;
    scope_free(co, scope);
    return 0;
}

int co_scope_cancel(co_scope_t *scope)
{
    return scope ? scope_cancel(env_peek(), scope) : EINVAL;
}

/* The caller holds the scope's lock. Returns false if memory has run out. */
static bool spares_refill(co_scope_t *scope)
{
    struct member_block *block = pool_alloc(sizeof *block);
    if (!block)
        return false;
    struct member *spares = NULL;
    for (size_t i = count_of(block->members); i--; spares = &block->members[i])
        block->members[i] = (struct member){.next = spares, .scope = scope};
    block->next = scope->blocks;
    store_release(&scope->blocks, block);
    store_release(&scope->spares, spares);
    return true;
}

/* Returns why the scope cannot take a task, or 0. The caller holds the scope's lock. */
INLINE int scope_refusal(co_scope_t *scope, const co_workers_t *group)
{
    if (scope->cancelled)
        return ECANCELED;
    if (group && group_is_left_behind(group))
        return EOWNERDEAD;
    return scope->spares || spares_refill(scope) ? 0 : ENOMEM;
}

/* A deadline is kept in the wait state, which a task has only once it runs. */
static void *run_with_deadline(void *arg)
{
    routine_t *co = routine_peek();
    if (co_set_deadline(co->member->deadline, NULL))
        fetch_or(&co->alerts, ALERT_CANCEL);
    return co->member->fn(arg);
}

/* The caller holds the scope's lock, and the task is in no queue yet. */
INLINE void member_begin(co_scope_t *scope, routine_t *co)
{
    struct member *member = scope->spares;
    scope->spares = member->next;
    if (scope->deadline >= 0) {
        member->fn = co->fn;
        member->deadline = scope->deadline;
        co->fn = run_with_deadline;
    }
    co->detached = TASK_MEMBER;
    store_release(&co->member, member);
    store_release(&member->id, routine_id(co));
    scope->running++;
}

int co_scope_spawn(co_scope_t *scope, const stCoRoutineAttr_t *attr, void *(*fn)(void *), void *arg,
                   co_time_t timeout)
{
    if (unlikely(!fn))
        return EINVAL;
    OBJECT_ENTER(scope);
    if (scope->running >= scope->limit) {
        int64_t deadline = deadline_after(timeout);
        int error = 0;
        while (!error && !scope->cancelled && scope->running >= scope->limit)
            error = scope_park(scope, &scope->awaiting_room, &held, deadline);
        if (error)
            return scope_leave(scope, held, error);
        env = env_peek();
    }
    co_workers_t *group = scope->workers;
    if (!group && env->sched.source)
        group = worker_of(env)->group;
    struct placement place = {0};
    int error = scope_refusal(scope, group);
    if (likely(!error))
        error = group ? worker_task_new(group, env, NULL, attr, fn, arg, &place)
                      : task_new(env, env, NULL, attr, fn, arg, &place.co);
    if (unlikely(error))
        return scope_leave(scope, held, error);
    if (routine_id(env->current) == scope->maker_id)
        scope->deadline = deadline_to_inherit(scope, env->current);
    member_begin(scope, place.co);
    scope_unlock(env, scope, held);
    if (group)
        worker_submit(group, env, &place);
    else
        queue_push(&env->sched.runnable, place.co);
    return 0;
}

/* Waits until the scope has no task, or until it has a result if `for_next`. The caller holds the
 * scope's lock as for scope_park. */
static int scope_await(co_scope_t *scope, spin_t **held, bool for_next, co_time_t timeout)
{
    struct member *self = routine_member(routine_peek());
    if (self && self->scope == scope)
        return EDEADLK;
    int64_t deadline = deadline_after(timeout);
    int error = 0;
    while (!error && scope->running && !(for_next && scope->oldest_result))
        error = scope_park(scope, for_next ? &scope->awaiting_next : &scope->awaiting_all, held,
                           deadline);
    return error;
}

/* The caller holds the scope's lock. */
static void oldest_result_discard(co_scope_t *scope)
{
    struct member *member = scope->oldest_result;
    scope->oldest_result = member->next;
    member->next = scope->spares;
    scope->spares = member;
}

int co_scope_next(co_scope_t *scope, void **result, co_time_t timeout)
{
    OBJECT_ENTER(scope);
    int error = scope_await(scope, &held, true, timeout);
    struct member *member = scope->oldest_result;
    if (error || !member)
        return scope_leave(scope, held, error ? error : ESRCH);
    error = member->error;
    if (result && !error)
        *result = member->result;
    if (!--member->repeats)
        oldest_result_discard(scope);
    return scope_leave(scope, held, error);
}

int co_scope_wait(co_scope_t *scope, co_time_t timeout)
{
    OBJECT_ENTER(scope);
    int error = scope_await(scope, &held, false, timeout);
    if (!error)
        for (; scope->oldest_result; oldest_result_discard(scope))
            error = error ? error : scope->oldest_result->error;
    return scope_leave(scope, held, error);
}
