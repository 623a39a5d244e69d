#include "core/scope.h"

#include "base/pool.h"
#include "core/specific.h"
#include "core/wait.h"

inline spin_t *scope_lock(const env_t *env, co_scope_t *scope)
{
    return lock_take(&scope->lock, holder_of(env));
}

/* Returns the scope's guardian. Only the child of a fork can get here with no env, and it leaves
 * the stack behind with all the others. */
static co_scope_t *scope_destroy(env_t *env, co_scope_t *scope)
{
    co_scope_t *guardian = scope->guardian;
    if (scope->makers_stack && env)
        stack_cache_put_any(&env->stacks, scope->makers_stack);
    for (struct member_block *block = scope->blocks, *next; block; block = next) {
        next = block->next;
        pool_free(block, sizeof *block);
    }
    pool_free(scope, sizeof *scope);
    return guardian;
}

/* Whoever is woken unlocks the scope in turn, and so wakes the next waiter if it can go on too. */
INLINE void claim_if(const env_t *env, bool can_go_on, struct list *queue, struct woken *woken)
{
    struct waiter *waiter = queue->first && can_go_on ? waitq_claim(env, queue) : NULL;
    if (waiter)
        woken_add(woken, waiter);
}

void scope_unlock(env_t *env, co_scope_t *scope, spin_t *held)
{
    while (unlikely(!scope->users && !scope->running)) {
        spin_drop(held);
        if (!(scope = scope_destroy(env, scope)))
            return;
        held = scope_lock(env, scope);
        scope->wards--;
        scope->running--;
    }
    struct woken woken = {0};
    claim_if(env, !scope->running, &scope->awaiting_all, &woken);
    claim_if(env, !scope->running || scope->oldest_result, &scope->awaiting_next, &woken);
    claim_if(env, scope->running < scope->limit || scope->cancelled, &scope->awaiting_room, &woken);
    spin_drop(held);
    if (woken.first)
        woken_wake(env, &woken, 0);
}

void scope_drop(env_t *env, co_scope_t *scope)
{
    spin_t *held = scope_lock(env, scope);
    scope->users--;
    scope_unlock(env, scope, held);
}

void scope_unlink(routine_t *maker, co_scope_t *scope)
{
    struct list *scopes = &extra_maker(maker)->scopes;
    spin_take(&maker->joiner.lock.spin);
    list_remove(scopes, &scope->link);
    if (!scopes->first)
        store_relaxed(&maker->flags, maker->flags & ~ROUTINE_MAKER);
    task_unlock(maker);
}

/* Marks the scope cancelled, and adds it to `pending` if its members have yet to hear of that. */
static void scope_doom(const env_t *env, co_scope_t *scope, co_scope_t **pending)
{
    spin_t *held = scope_lock(env, scope);
    scope->cancelled = true;
    if (!scope->told) {
        scope->told = true;
        scope->users++;
        scope->next_to_cancel = *pending;
        *pending = scope;
    }
    spin_drop(held);
}

/* The caller holds the lock of the task's `joiner`, and this releases it. */
static int task_doom(env_t *env, routine_t *co, co_task_t id, co_scope_t **pending)
{
    fetch_or(&co->alerts, ALERT_CANCEL);
    if (co->flags & ROUTINE_MAKER) {
        list_for_each(link, &extra_maker(co)->scopes) {
            co_scope_t *scope = container_of(link, co_scope_t, link);
            if (!scope->shielded)
                scope_doom(env, scope, pending);
        }
    }
    task_unlock(co);
    return inbox_alert(env, co, id);
}

/* A cancelled scope gets no new member or block, so this needs no lock. */
static bool members_doom(env_t *env, co_scope_t *scope, co_scope_t **pending)
{
    bool told = true;
    for (struct member_block *block = scope->blocks; block; block = block->next) {
        for (size_t i = 0; i < count_of(block->members); i++) {
            co_task_t id = load_relaxed(&block->members[i].id);
            routine_t *co = id ? task_lock(id) : NULL;
            if (co && task_doom(env, co, id, pending))
                told = false;
        }
    }
    return told;
}

static int cancel_pending(env_t *env, co_scope_t *pending)
{
    int error = 0;
    while (pending) {
        co_scope_t *scope = pending;
        pending = scope->next_to_cancel;
        bool told = members_doom(env, scope, &pending);
        error = told ? error : ENOMEM;
        spin_t *held = scope_lock(env, scope);
        scope->told = told;
        scope->users--;
        scope_unlock(env, scope, held);
    }
    return error;
}

int task_cancel_tree(env_t *env, routine_t *co, co_task_t id)
{
    co_scope_t *pending = NULL;
    int error = task_doom(env, co, id, &pending);
    return cancel_pending(env, pending) ? ENOMEM : error;
}

int scope_cancel(env_t *env, co_scope_t *scope)
{
    co_scope_t *pending = NULL;
    scope_doom(env, scope, &pending);
    return cancel_pending(env, pending);
}

/* A thread that a fork left behind may have been between changing an id and changing the count. */
static COLD void scope_recount(co_scope_t *scope)
{
    scope->epoch = spin_epoch;
    scope->running = scope->wards;
    for (struct member_block *block = scope->blocks; block; block = block->next)
        for (size_t i = 0; i < count_of(block->members); i++)
            scope->running += block->members[i].id != 0;
}

INLINE void result_keep(co_scope_t *scope, struct member *member, void *result, int error)
{
    struct member *newest = scope->oldest_result ? scope->newest_result : NULL;
    if (newest && newest->result == result && newest->error == error) {
        newest->repeats++;
        member->next = scope->spares;
        scope->spares = member;
        return;
    }
    member->result = result;
    member->error = error;
    member->repeats = 1;
    member->next = NULL;
    scope->newest_result = member;
    *(newest ? &newest->next : &scope->oldest_result) = member;
}

void member_end(env_t *env, routine_t *co, int error)
{
    struct member *member = co->member;
    /* In the child of a fork, the task may have been just entering or leaving its scope. */
    if (unlikely(!member))
        return;
    co_scope_t *scope = member->scope;
    spin_t *held = scope_lock(env, scope);
    if (unlikely(scope->epoch != spin_epoch))
        scope_recount(scope);
    if (likely(member->id)) {
        store_relaxed(&member->id, 0);
        scope->running--;
        result_keep(scope, member, error ? NULL : co->arg, error);
    }
    store_release(&co->member, NULL);
    scope_unlock(env, scope, held);
}

/* Has `guardian` count `ward` as one of its tasks. */
static void scope_entrust(const env_t *env, co_scope_t *ward, co_scope_t *guardian)
{
    ward->guardian = guardian;
    spin_t *held = scope_lock(env, guardian);
    guardian->wards++;
    guardian->running++;
    spin_drop(held);
}

/* The oldest scope is the guardian of the others, so it is the last to be freed. */
void maker_abandon(env_t *env, routine_t *co, struct stack *stack)
{
    struct list *scopes = &extra_maker(co)->scopes;
    co_scope_t *oldest = container_of(scopes->first, co_scope_t, link);
    oldest->makers_stack = stack;
    if (routine_member(co))
        scope_entrust(env, oldest, co->member->scope);
    while (scopes->first) {
        co_scope_t *scope = container_of(scopes->first->prev, co_scope_t, link);
        if (scope != oldest)
            scope_entrust(env, scope, oldest);
        scope_unlink(co, scope);
        scope_cancel(env, scope);
        scope_drop(env, scope);
    }
}
