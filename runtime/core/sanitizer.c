/* LeakSanitizer searches only the stack that each thread is on, so the frames of a suspended
 * coroutine must be roots. Whole stacks will not do: their dead frames would hide leaks. */
#include "core/sanitizer.h"

#include "base/annotate.h"
#include "base/log.h"
#include "base/sys.h"
#include "core/env.h"
#include "core/share.h"
#include "core/table.h"

#include <string.h>

enum { PAGE_BITS = 16, PAGE_NOTES = 1 << PAGE_BITS };

struct span {
    const char *low, *high;
};

/* Notes are kept beside the table, so that a coroutine is no larger without a sanitizer. */
struct notes {
    void *fake_stack; /* AddressSanitizer keeps a suspended coroutine's locals here. */
    struct span frames, fake_frames;
};

/* These are the running coroutine's notes, until it is forgotten: from then on its slot may be
 * another's. */
static THREAD_LOCAL struct notes *running;

static struct notes *notes_of(const routine_t *co)
{
    static struct notes *pages[1 << (32 - PAGE_BITS)];
    uint32_t slot = table_slot(co);
    struct notes **home = &pages[slot >> PAGE_BITS], *page = load_acquire(home);
    if (!page) {
        struct notes *fresh = sys_map(PAGE_NOTES * sizeof *fresh);
        if (!fresh)
            log_fatal("out of memory for what the sanitizer must know");
        if (compare_swap(home, &page, fresh))
            page = fresh;
        else
            sys_unmap(fresh, PAGE_NOTES * sizeof *fresh);
    }
    return &page[slot % PAGE_NOTES];
}

static struct span span_join(struct span a, struct span b)
{
    if (!a.low || !b.low)
        return a.low ? a : b;
    return (struct span){min_of(a.low, b.low), max_of(a.high, b.high)};
}

static void root_drop(struct span *root)
{
    if (root->low)
        annotate_unroot(root->low, root->high - root->low);
    *root = (struct span){0};
}

/* A root only grows, since dropping one takes time for every other. */
static void root_cover(struct span *root, struct span more)
{
    struct span both = span_join(*root, more);
    if (both.low == root->low && both.high == root->high)
        return;
    annotate_root(both.low, (uintptr_t)both.high - (uintptr_t)both.low);
    root_drop(root);
    *root = both;
}

static void roots_drop(struct notes *notes)
{
    root_drop(&notes->frames);
    root_drop(&notes->fake_frames);
}

static struct span stack_span(const env_t *env, const routine_t *co)
{
    if (co->flags & ROUTINE_MAIN)
        return (struct span){env->switcher.main_stack_low,
                             (const char *)env->switcher.main_stack_low +
                                 env->switcher.main_stack_size};
    const struct stack *stack = routine_stack(co);
    return (struct span){stack->low, (const char *)(stack + 1)};
}

/* Every live fake frame has its address in a real one, or in a register that the caller saved. */
static UNCHECKED NOINLINE void roots_cover_callers(struct notes *notes, struct span stack)
{
    const char *sp = __builtin_frame_address(0);
    if (sp < stack.low || sp >= stack.high)
        return;
    root_cover(&notes->frames, (struct span){sp, stack.high});
    void *fake_stack = annotate_fake_stack();
    struct span all = {0}, one;
    for (; fake_stack && sp < stack.high; sp += sizeof(void *))
        if (annotate_fake_frame(fake_stack, *(void *const *)sp, &one.low, &one.high))
            all = span_join(all, one);
    root_cover(&notes->fake_frames, all);
}

UNCHECKED NOINLINE void sanitizer_depart(env_t *env, routine_t *from, routine_t *to)
{
    if (!annotate_leak_sanitizer())
        return;
    __builtin_unwind_init();
    if (from)
        roots_cover_callers(running, stack_span(env, from));
    else if (running)
        roots_drop(running);
    struct span stack = stack_span(env, to);
    annotate_switch_begin(from ? &running->fake_stack : NULL, stack.low, stack.high - stack.low);
}

UNCHECKED NOINLINE void sanitizer_arrive(routine_t *co)
{
    if (!annotate_leak_sanitizer())
        return;
    running = notes_of(co);
    /* LeakSanitizer on its own cannot be told which stack the thread is on. */
    if (!annotate_switch_end(running->fake_stack))
        root_cover(&running->frames, stack_span(co->env, co));
    running->fake_stack = NULL;
}

void sanitizer_occupy(struct coctx *ctx)
{
    routine_t *co = container_of(ctx, routine_t, ctx), *displaced = co->share->occupant;
    share_occupy_annotated(co);
    if (!displaced)
        return;
    if (annotate_leak_sanitizer())
        root_drop(&notes_of(displaced)->frames);
    if (displaced->ctx.sp < ctx->sp)
        annotate_discard(displaced->ctx.sp, ctx->sp - displaced->ctx.sp);
}

void sanitizer_forget(env_t *env, routine_t *co)
{
    bool on_stack = co->flags & ROUTINE_SHARED ? co->share->occupant == co : co->started;
    if (on_stack && co->state == ROUTINE_SUSPENDED)
        annotate_discard(co->ctx.sp, (char *)routine_stack(co) - co->ctx.sp);
    memset(&co->ctx, 0, COCTX_FP_CONTROL);
    if (!annotate_leak_sanitizer())
        return;
    struct notes *notes = notes_of(co);
    roots_drop(notes);
    annotate_fake_stack_free(notes->fake_stack);
    notes->fake_stack = NULL;
    if (co == env->current)
        running = NULL;
}

void sanitizer_begin(env_t *env)
{
    if (!annotate_leak_sanitizer())
        return;
    annotate_stack_bounds(&env->switcher.main_stack_low, &env->switcher.main_stack_size);
    running = notes_of(env->main);
}

void sanitizer_end(env_t *env)
{
    /* pthread_exit inside a coroutine comes back to the thread's stack without a switch. */
    if (annotate_leak_sanitizer() && running != notes_of(env->main)) {
        annotate_switch_begin(NULL, env->switcher.main_stack_low, env->switcher.main_stack_size);
        sanitizer_arrive(env->main);
        annotate_unpoison(env->switcher.main_stack_low, env->switcher.main_stack_size);
    }
    sanitizer_forget(env, env->main);
}

/* The check at exit comes after this, and finds the live frames of the thread's own stack. */
__attribute__((destructor)) static void sanitizer_exit(void)
{
    if (running && routine_peek()->flags & ROUTINE_MAIN)
        roots_drop(running);
}
