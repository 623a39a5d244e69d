#include "core/share.h"

#include "base/annotate.h"
#include "base/log.h"
#include "base/pool.h"

#include <errno.h>
#include <string.h>

enum { MAX_STACKS = 1 << 20, ALWAYS_KEPT = 4096 };

struct stShareStack_t {
    spin_t lock;
    env_t *env; /* Its users are this env's. `lock` guards this, `users` and `turn`. */
    size_t users;
    int count, turn;
    struct share_slot slots[];
};

/* The frames end where the block does, as they end at the top of the stack. So all but small ones
 * lie alike on cache lines in both places, and copy faster. */
struct saved_frames {
    uint32_t capacity, offset; /* These are the size of the block, and where the frames begin. */
};

INLINE char *saved_bytes(const routine_t *co)
{
    return (char *)co->saved + co->saved->offset;
}

static size_t set_size(int count)
{
    return sizeof(stShareStack_t) + count * sizeof(struct share_slot);
}

static void set_free(stShareStack_t *set)
{
    for (int i = 0; i < set->count && set->slots[i].stack; i++)
        stack_free(set->slots[i].stack);
    pool_free(set, set_size(set->count));
}

stShareStack_t *co_alloc_sharestack(int count, int size)
{
    if (count < 1 || count > MAX_STACKS || size < 0 || size > 1 << STACK_MAX_BITS) {
        errno = EINVAL;
        return NULL;
    }
    stShareStack_t *set = pool_zalloc(set_size(count));
    if (set)
        set->count = count;
    for (int i = 0; set && i < count; i++) {
        set->slots[i].set = set;
        set->slots[i].stack = stack_new_or_borrower(stack_size_class(size ? size : STACK_DEFAULT));
        if (!set->slots[i].stack) {
            set_free(set);
            set = NULL;
        }
    }
    if (!set)
        errno = ENOMEM;
    return set;
}

int co_free_sharestack(stShareStack_t *set)
{
    if (!set)
        return EINVAL;
    spin_take(&set->lock);
    size_t users = set->users;
    spin_drop(&set->lock);
    if (users)
        return EBUSY;
    set_free(set);
    return 0;
}

int share_join(stShareStack_t *set, routine_t *co)
{
    spin_take(&set->lock);
    bool allowed = !set->users || set->env == co->env;
    if (allowed) {
        set->env = co->env;
        set->users++;
        co->share = &set->slots[set->turn];
        set->turn = set->turn + 1 == set->count ? 0 : set->turn + 1;
        co->flags |= ROUTINE_SHARED;
        co->size_class = co->share->stack->size_class;
    }
    spin_drop(&set->lock);
    return allowed ? 0 : EPERM;
}

static void saved_free(routine_t *co)
{
    if (co->saved)
        pool_free(co->saved, co->saved->capacity);
    co->saved = NULL;
}

void share_vacate(routine_t *co)
{
    if (co->share->occupant == co)
        co->share->occupant = NULL;
    saved_free(co);
}

void share_leave(routine_t *co)
{
    stShareStack_t *set = co->share->set;
    share_vacate(co);
    spin_take(&set->lock);
    set->users--;
    spin_drop(&set->lock);
}

static NOINLINE void saved_resize(routine_t *co, size_t needed)
{
    saved_free(co);
    size_t capacity = pool_round(needed);
    co->saved = pool_alloc(capacity);
    /* A switch cannot fail, and the frames have nowhere else to go. */
    if (!co->saved)
        log_fatal("out of memory for %zu bytes of a shared stack", needed);
    co->saved->capacity = capacity;
}

INLINE char *saved_fit(routine_t *co, size_t size)
{
    size_t needed = sizeof(struct saved_frames) + size;
    if (unlikely(!co->saved || co->saved->capacity < needed ||
                 co->saved->capacity > 4 * needed + ALWAYS_KEPT))
        saved_resize(co, needed);
    /* A leak checker sees only aligned pointers, and its own notes can make the size odd. */
    co->saved->offset = (co->saved->capacity - size) & -sizeof(void *);
    return saved_bytes(co);
}

void share_occupy_annotated(routine_t *co)
{
    routine_t *occupant = co->share->occupant;
    struct stack *stack = co->share->stack;
    char *top = (char *)stack;
    co->share->occupant = co;
    if (occupant) {
        size_t size = top - occupant->ctx.sp;
        annotate_frames_save(saved_fit(occupant, annotate_saved_size(size)), occupant->ctx.sp,
                             size);
    }
    annotate_stack_reuse(stack->low, co->ctx.sp, top);
    if (co->saved)
        annotate_frames_restore(co->ctx.sp, saved_bytes(co), top - co->ctx.sp);
}

void share_occupy(struct coctx *ctx)
{
    routine_t *co = container_of(ctx, routine_t, ctx), *occupant = co->share->occupant;
    char *top = (char *)co->share->stack;
    co->share->occupant = co;
    if (likely(occupant)) {
        size_t size = top - occupant->ctx.sp;
        memcpy(saved_fit(occupant, size), occupant->ctx.sp, size);
    }
    if (likely(co->saved))
        memcpy(ctx->sp, saved_bytes(co), top - ctx->sp);
}
