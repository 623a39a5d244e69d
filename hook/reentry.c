/* Tells from its stack whether the running coroutine is inside an allocator or the loader. Hooks on
 * their entry points would miss some calls: a program calls its built-in allocator directly, and
 * libc loads its modules without dlopen. */
#include "core/reentry.h"

#include "base/pool.h"
#include "base/sys.h"
#include "base/unwind.h"
#include "core/env.h"
#include "core/share.h"
#include "hook/allocator.h"
#include "hook/loader.h"

/* No allocator is deeper than this from a hook. */
enum { ALLOCATOR_DEPTH = 48, CACHE_BITS = 11 };

static struct object loader;

/* These objects are never unloaded. An allocator, and all that it calls, is among them. */
static struct {
    struct object *objects;
    size_t count;
} lasting;

/* This caches the rules for addresses in lasting objects. No lock guards it, since `check` shows a
 * torn entry. */
static struct {
    uint64_t check, rule;
} cache[1 << CACHE_BITS];

static uintptr_t stack_top(void)
{
    routine_t *co = routine_peek();
    return !co || co->flags & ROUTINE_MAIN ? UINTPTR_MAX : (uintptr_t)routine_stack(co);
}

/* The rule is marked if the frame is an allocator's. */
static NOINLINE struct rule rule_find(uintptr_t pc)
{
    struct rule rule = {.kind = RULE_UNKNOWN};
    for (size_t i = 0; i < lasting.count; i++) {
        if (object_contains(&lasting.objects[i], pc)) {
            rule = unwind_rule(object_unwind_index(&lasting.objects[i]), pc);
            rule.marked = allocator_contains(&lasting.objects[i], pc);
            break;
        }
    }
    return rule;
}

INLINE struct rule rule_cached(uintptr_t pc)
{
    uint64_t hash = pc * 0x9e3779b97f4a7c15;
    typeof(&cache[0]) entry = &cache[hash >> (64 - CACHE_BITS)];
    union {
        uint64_t bits;
        struct rule rule;
    } found = {load_relaxed(&entry->rule)};
    if (unlikely((load_relaxed(&entry->check) ^ found.bits) != hash)) {
        found.rule = rule_find(pc);
        store_relaxed(&entry->rule, found.bits);
        store_relaxed(&entry->check, found.bits ^ hash);
    }
    return found.rule;
}

static bool in_allocator(void)
{
    uintptr_t top = stack_top();
    struct frame frame = frame_here();
    for (int depth = 0; depth < ALLOCATOR_DEPTH; depth++) {
        struct rule rule = rule_cached(frame.pc);
        if (rule.marked || !frame_step(&frame, rule, top))
            return rule.marked;
    }
    return false;
}

/* This thread holds a lock of the loader. A switch is safe if the hook of dlopen or dlclose keeps
 * others out. It is also safe for a task that a constructor runs, whose stack has no loader frame.
 */
static NO_TSAN bool in_loader(void)
{
    if (load_relaxed(&interposer.loader_locks[1].__data.__owner) == sys(gettid, 0))
        return true;
    if (loader_is_held_by_caller())
        return false;
    struct frame frame = frame_here();
    for (struct object object; object_at(frame.pc, &object) && object.base != loader.base;) {
        struct rule rule = unwind_rule(object_unwind_index(&object), frame.pc);
        if (!frame_step(&frame, rule, stack_top()))
            return rule.kind != RULE_OUTERMOST;
    }
    return true;
}

/* The locks are somewhere in the loader's private state. The one for the list is the recursive
 * mutex that this thread holds twice inside two calls of dl_iterate_phdr. */
static NO_TSAN bool locks_search(const struct object *object, void *unused)
{
    (void)object, (void)unused;
    const Elf64_Sym *state = object_symbol(&loader, "_rtld_global", NULL);
    long thread = sys(gettid, 0);
    for (size_t at = 0; state && at + 2 * sizeof(pthread_mutex_t) <= state->st_size; at += 8) {
        const pthread_mutex_t *locks = (const void *)(loader.base + state->st_value + at);
        if (locks[1].__data.__owner == thread && locks[1].__data.__count == 2 &&
            locks[1].__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
            locks[0].__data.__kind == PTHREAD_MUTEX_RECURSIVE) {
            interposer.loader_locks = locks;
            break;
        }
    }
    return true;
}

static bool locks_search_nested(const struct object *object, void *unused)
{
    (void)object;
    return object_for_each(locks_search, unused);
}

static bool lasting_add(const struct object *object, void *is_past_loader)
{
    /* When dlopen loads us, objects that follow the loader may have come from dlopen too. */
    bool *past = is_past_loader;
    if (*past && !object_contains(object, (uintptr_t)&lasting))
        return false;
    *past |= object->base == loader.base && interposer.loader_locks[0].__data.__owner;
    size_t size = lasting.count * sizeof *object;
    struct object *objects = pool_grow(lasting.objects, size, size + sizeof *object);
    if (objects) {
        objects[lasting.count++] = *object;
        lasting.objects = objects;
    }
    return false;
}

static bool allocator_note(const struct object *object, void *unused)
{
    (void)unused;
    interposer.has_allocator |= allocator_find(object);
    return false;
}

__attribute__((constructor(101))) static void reentry_init(void)
{
    interposer.in_loader = in_loader;
    interposer.in_allocator = in_allocator;
    if (object_at(_r_debug.r_ldbase, &loader))
        object_for_each(locks_search_nested, NULL);
    object_for_each(allocator_note, NULL);
    if (interposer.has_allocator)
        object_for_each(lasting_add, &(bool){false});
}
