/* These hooks are for one-time initialisers: pthread_once, and C++'s static locals. */
#include "hook/callback.h"
#include "hook/contend.h"
#include "hook/layout.h"

#include <dlfcn.h>
#include <linux/futex.h>

static THREAD_LOCAL void (*once_function)(void);

static void once_run(void)
{
    void (*function)(void) = once_function;
    void *entered = callback_enter();
    function();
    callback_leave(entered);
}

static THREAD_LOCAL pthread_once_t probe, probe_while_running;

static void probe_note(void)
{
    probe_while_running = probe;
}

/* Gives EBUSY while the function runs. The value that says so changes at fork, so that a child can
 * start over; a pthread_once_t of our own shows what it is now. */
static int once_attempt(void *once)
{
    probe = PTHREAD_ONCE_INIT;
    REAL(pthread_once)(&probe, probe_note);
    return load_acquire((pthread_once_t *)once) == probe_while_running ? EBUSY : 0;
}

/* A waiter polls: an exception ends the function without a wake, and libc ends it with no fence. */
static const struct lock_ops once_ops = {.what = "pthread once", .attempt = once_attempt};

/* std::call_once passes its function in two thread-local variables, which others overwrite. */
static void once_await(pthread_once_t *once)
{
    void **places[] = {dlsym(RTLD_DEFAULT, "_ZSt15__once_callable"),
                       dlsym(RTLD_DEFAULT, "_ZSt11__once_call")};
    void *values[count_of(places)];
    dlerror();
    for (size_t i = 0; i < count_of(places); i++)
        values[i] = places[i] ? *places[i] : NULL;
    task_pin(1);
    lock_acquire(&once_ops, once);
    task_pin(-1);
    for (size_t i = 0; i < count_of(places); i++)
        if (places[i])
            *places[i] = values[i];
}

EXPORT int pthread_once(pthread_once_t *once, void (*function)(void))
{
    if (likely(load_acquire(once) == layout.once_done))
        return 0;
    bool parks = io_parks();
    /* once_await calls dlsym, which allocates and takes the loader's lock. */
    if (parks && once_attempt(once) && may_switch())
        once_await(once);
    once_function = function;
    int result = REAL(pthread_once)(once, parks ? once_run : function);
    lock_wake(once, 1);
    return result;
}

/* The ABI fixes only the guard's first byte. libstdc++'s own functions cannot serve: in a process
 * with one thread they take a second entry for recursion. */
enum { GUARD_DONE = 1, GUARD_RUNNING = 1 << 8, GUARD_AWAITED = 1 << 16 };

#define GUARD_HOOK EXPORT __attribute__((weak))

GUARD_HOOK int __cxa_guard_acquire(uint32_t *guard)
{
    for (uint32_t state = load_acquire(guard); !(state & GUARD_DONE); state = load_acquire(guard)) {
        uint32_t next = state ? state | GUARD_AWAITED : GUARD_RUNNING;
        if (!compare_swap(guard, &state, next))
            continue;
        if (!state)
            return 1;
        bool shielded = io_parks() && co_shield(true);
        io_futex(guard, FUTEX_WAIT_PRIVATE, next, NULL, NULL, 0);
        if (io_parks())
            co_shield(shielded);
    }
    return 0;
}

static void guard_leave(uint32_t *guard, uint32_t state)
{
    if (exchange(guard, state) & GUARD_AWAITED)
        io_futex(guard, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

GUARD_HOOK void __cxa_guard_release(uint32_t *guard)
{
    guard_leave(guard, GUARD_DONE);
}

GUARD_HOOK void __cxa_guard_abort(uint32_t *guard)
{
    guard_leave(guard, 0);
}
