#include "core/trim.h"

#include "base/annotate.h"
#include "core/host.h"
#include "core/wait.h"

#include <string.h>

#define SLICE_TIME (100 * MICROSECOND)
enum {
    SLOTS_PER_LOOK = 256, /* A slice reads the clock after so many slots, and after each trim. */
    /* A busy loop works so many times as long as a slice before the next. */
    SLICE_REST = 4,
    /* A loop rests so many times as long as a sweep took before the next. */
    SWEEP_REST = 50,
};

/* Returns whether `co` is parked on this loop. Then it stays so until this thread wakes it. */
static bool is_parked_here(const env_t *env, const routine_t *co)
{
    /* A coroutine that keeps its thread while it waits counts as parked, but is running. */
    if (load_relaxed(&co->env) != env || co == env->current)
        return false;
    /* Between two loads it could park on another loop and come back, but not without a switch. */
    uint32_t version = load_acquire(&co->version);
    uint64_t switches = load_acquire(&co->switches);
    return load_acquire(&co->state) == ROUTINE_PARKED && load_acquire(&co->env) == env &&
           load_acquire(&co->state) == ROUTINE_PARKED && load_acquire(&co->switches) == switches &&
           load_acquire(&co->version) == version;
}

static void routine_trim(env_t *env, routine_t *co)
{
    struct frame frame = frame_of_context(&co->ctx);
    const char *live = co->ctx.sp - STACK_RED_ZONE;
    if (env_host)
        env_host->trim(co, frame, &env->rules);
    else if (stack_has_dead_pages(co->stack->low, live) &&
             call_chain_is_whole(&env->rules, frame, co->stack))
        stack_drop_dead_pages(co->stack->low, live);
}

/* Returns whether it has tried to trim the coroutine's stack. */
static bool visit(env_t *env, routine_t *co)
{
    struct trim_state *trim = &env->trim;
    if (!is_parked_here(env, co) || co->flags & (ROUTINE_MAIN | ROUTINE_SHARED | ROUTINE_MEASURED))
        return false;
    int64_t parked_at = co->wait->parked_at;
    trim->has_passed_over |= parked_at >= trim->to;
    if (parked_at < trim->from || parked_at >= trim->to)
        return false;
    routine_trim(env, co);
    return true;
}

static void sweep_begin(env_t *env, int64_t now)
{
    struct trim_state *trim = &env->trim;
    *trim = (struct trim_state){
        .switches = env->switches, .from = trim->to, .to = now - TRIM_IDLE_TIME + 1};
    memset(&env->rules, 0, sizeof env->rules);
}

void trim_slice(env_t *env, int64_t now)
{
    struct trim_state *trim = &env->trim;
    if (!trim->slot)
        sweep_begin(env, now);
    /* The tools keep their own account of what a stack holds, and of who may read it. */
    routine_t *co = annotate_active() ? NULL : table_next(&trim->slot);
    for (unsigned count = 1; co; co = table_next(&trim->slot), count++)
        if ((visit(env, co) || count % SLOTS_PER_LOOK == 0) && clock_now() - now > SLICE_TIME)
            break;
    int64_t end = clock_now();
    /* A slice that took far longer was preempted. */
    trim->spent += min_of(end - now, 2 * SLICE_TIME);
    if (co) {
        trim->due = env->sched.runnable.first ? end + SLICE_REST * SLICE_TIME : now;
        return;
    }
    trim->slot = 0;
    trim->rests_until = end + max_of(SWEEP_REST * trim->spent, TRIM_IDLE_TIME);
    trim->due = trim->has_passed_over ? trim->rests_until : NEVER;
}
