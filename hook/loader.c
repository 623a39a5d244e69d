#include "hook/loader.h"

#include "base/log.h"
#include "base/object.h"
#include "core/handler.h"
#include "hook/contend.h"
#include "hook/owner.h"

/* The coroutine that last entered the loader on this thread. No hook sees dlopen return, so the
 * coroutine counts as inside while the loader's lock is held more than `depth` times. `co` is NULL
 * for the main coroutine, since the tasks that its constructors run must not wait for it. */
static THREAD_LOCAL struct {
    const routine_t *co;
    unsigned depth;
} holder;

/* How many times this thread holds the loader's lock. */
static NO_TSAN unsigned load_depth(void)
{
    const pthread_mutex_t *lock = interposer.loader_locks;
    return load_relaxed(&lock->__data.__owner) == owner_thread() ? lock->__data.__count : 0;
}

/* If the loader's lock was not found, `loader_locks` points to plain mutexes that stay free. */
static NO_TSAN bool lock_is_known(void)
{
    return interposer.loader_locks->__data.__kind == PTHREAD_MUTEX_RECURSIVE;
}

static bool has_holder(void)
{
    return holder.co && load_depth() > holder.depth;
}

bool loader_is_held_by_caller(void)
{
    return has_holder() && holder.co == routine_peek();
}

static NO_TSAN int loader_attempt(void *unused)
{
    (void)unused;
    if (has_holder())
        return holder.co == routine_peek() ? 0 : EBUSY;
    int owner = load_relaxed(&interposer.loader_locks->__data.__owner);
    return owner && owner != owner_thread() && io_parks() ? EBUSY : 0;
}

static bool loader_may_be_held(void *unused)
{
    (void)unused;
    return load_depth() && !loader_attempt(NULL);
}

static const struct lock_ops loader_ops = {
    .what = "loader", .attempt = loader_attempt, .may_be_held = loader_may_be_held};

/* The task stays on its thread from now on, since the loader's lock and dlerror are the thread's.
 */
static void loader_enter(void)
{
    routine_t *co = routine_peek();
    if (!co || handler_depth)
        return;
    bool is_main = co->flags & ROUTINE_MAIN;
    static bool warned;
    if (!is_main && !lock_is_known() && !exchange(&warned, true))
        log_line("this libc's loader is unknown, so dlopen does not wait for a parked constructor");
    task_pin(1);
    /* may_switch is false for a constructor that libc has run for a load that no hook saw. */
    if ((io_parks() || is_main) && loader_attempt(NULL) && may_switch())
        lock_contend(&loader_ops, &interposer, CLOCK_MONOTONIC, NULL);
    if (!has_holder()) {
        holder.co = is_main ? NULL : co;
        holder.depth = load_depth();
    }
}

EXPORT int dlclose(void *handle)
{
    loader_enter();
    return REAL(dlclose)(handle);
}

/* REAL cannot find this function, because it calls dlopen when libc comes before corun. */
static void *next_dlopen;

__attribute__((constructor(101))) static void next_dlopen_find(void)
{
    void *next = dlsym(RTLD_NEXT, "dlopen");
    if (!next) {
        struct object libc = object_libc();
        next = (void *)(libc.base + object_symbol(&libc, "dlopen", NULL)->st_value);
        dlerror();
    }
    store_relaxed(&next_dlopen, next);
}

/* The hook in hook/dlopen.S calls this, and jumps to the function that it returns. */
void *dlopen_enter(void)
{
    if (!load_relaxed(&next_dlopen))
        next_dlopen_find();
    loader_enter();
    return load_relaxed(&next_dlopen);
}
