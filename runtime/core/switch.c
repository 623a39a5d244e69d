#include "core/switch.h"

#include "base/annotate.h"
#include "core/env.h"
#include "core/host.h"
#include "core/sanitizer.h"
#include "core/share.h"

#ifdef UNDER_TSAN
#include <sanitizer/tsan_interface.h>
#endif

enum { PAST_RED_ZONE = 256 };

static bool annotating;

/* Frames cannot be copied onto the stack that the copy runs on. Below the main coroutine's frames
 * there is always room, since it is suspended whenever another runs. */
INLINE char *spare_stack(env_t *env, bool instrumented)
{
    char *sp = (char *)(((uintptr_t)env->main->ctx.sp - PAST_RED_ZONE) & -(uintptr_t)16);
    if (instrumented)
        annotate_stack_reuse(sp, sp, sp);
    return sp;
}

/* `from` is NULL when the caller has ended. An instrumented switch is made from deep among calls,
 * so it leaves by a return. */
INLINE int transfer(env_t *env, routine_t *from, routine_t *to, void (*occupy)(struct coctx *),
                    bool instrumented)
{
    struct coctx *saved = from ? &from->ctx : &env->switcher.discarded;
    if (to->flags & ROUTINE_SHARED && to->share->occupant != to) {
        bool in_the_way = !from || from->share == to->share;
        if (in_the_way || !instrumented)
            return coctx_swap_via(saved, &to->ctx, occupy,
                                  in_the_way ? spare_stack(env, instrumented) : NULL);
        occupy(&to->ctx);
    }
    return (instrumented ? coctx_swap_balanced : coctx_swap)(saved, &to->ctx);
}

void switch_tell(env_t *env, co_event_t event, routine_t *co, void *detail)
{
    routine_t *self = env->current;
    int saved_errno = *env->errno_at;
    bool hooks = self->hooks;
    self->hooks = false;
    env->switcher.listener(event, co, detail, env->switcher.listener_arg);
    self->hooks = hooks;
    *env->errno_at = saved_errno;
}

/* ThreadSanitizer's switch takes effect at once, so no instrumented function may return between
 * this and the real one. */
INLINE void fiber_depart(routine_t *to)
{
#ifdef UNDER_TSAN
    if (!to->fiber)
        to->fiber = __tsan_create_fiber(0);
    __tsan_switch_to_fiber(to->fiber, 0);
#else
    (void)to;
#endif
}

INLINE void arrive_annotated(routine_t *co)
{
    sanitizer_arrive(co);
#ifdef UNDER_TSAN
    if (co->env->switcher.dead_fiber)
        __tsan_destroy_fiber(co->env->switcher.dead_fiber);
    co->env->switcher.dead_fiber = NULL;
#endif
}

/* AddressSanitizer must leave this alone, since its frame must be the same on both sides of the
 * switch. */
__attribute__((no_sanitize("address"))) NOINLINE int
switch_instrumented(env_t *env, routine_t *from, routine_t *to)
{
    if (env->switcher.listener)
        switch_tell(env, CO_EVENT_SWITCH, to, from);
    if (unlikely(env->switcher.embedded_hook))
        env->switcher.embedded_hook(env, from, to);
    if (to->flags & ROUTINE_BORROWS_GUARD)
        guard_hold(&env->switcher.guards, routine_stack(to)->guard);
    struct exception_state exceptions = *env->exceptions;
    *env->exceptions = (struct exception_state){0};
    if (from)
        from->ctx.error = *env->errno_at;
    switch_note(env, to);
    bool annotated = load_relaxed(&annotating);
    if (annotated) {
        sanitizer_depart(env, from, to);
        fiber_depart(to);
    }
    if (env_host)
        env_host->on_switch(env, to);

    int result = transfer(env, from, to, annotated ? sanitizer_occupy : share_occupy, true);

    env = from->env; // NOLINT(clang-analyzer-core.NullDereference): no return without `from`
    if (annotated)
        arrive_annotated(from);
    *env->exceptions = exceptions;
    return result;
}

int switch_slow(env_t *env, routine_t *from, routine_t *to)
{
    if (switch_must_be_slow(env) || unlikely(to->flags & ROUTINE_BORROWS_GUARD))
        return from == to ? from->ctx.result : switch_instrumented(env, from, to);
    from->ctx.error = *env->errno_at;
    switch_note(env, to);
    return transfer(env, from, to, share_occupy, false);
}

void switch_arrive_instrumented(routine_t *co)
{
    if (load_relaxed(&annotating))
        arrive_annotated(co);
    if (co->env->switcher.listener)
        switch_tell(co->env, CO_EVENT_START, co, NULL);
}

void switch_forget(env_t *env, routine_t *co)
{
    if (load_relaxed(&annotating))
        sanitizer_forget(env, co);
#ifdef UNDER_TSAN
    if (co->fiber == __tsan_get_current_fiber())
        env->switcher.dead_fiber = co->fiber;
    else if (co->fiber)
        __tsan_destroy_fiber(co->fiber);
    co->fiber = NULL;
#endif
}

void switch_begin(env_t *env)
{
    env->instrumented = annotate_active();
    if (env->instrumented) {
        store_relaxed(&annotating, true);
        sanitizer_begin(env);
    }
#ifdef UNDER_TSAN
    env->main->fiber = __tsan_get_current_fiber();
#endif
}

void switch_end(env_t *env)
{
    if (load_relaxed(&annotating))
        sanitizer_end(env);
#ifdef UNDER_TSAN
    env->main->fiber = NULL;
#endif
    env->switcher.listener = NULL;
    guard_let_go(&env->switcher.guards);
}

bool co_report_exception(void *exception)
{
    env_t *env = env_peek();
    if (!env || !env->switcher.listener)
        return false;
    switch_tell(env, CO_EVENT_EXCEPTION, env->current, exception);
    return true;
}
