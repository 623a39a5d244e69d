#include "core/thread.h"

#include "core/handler.h"
#include "core/wait.h"

#include <dlfcn.h>

#define NAME_OF(symbol) QUOTED(symbol)
#define QUOTED(symbol) #symbol

struct threads_library threads_library;
bool has_threads_library;
static THREAD_LOCAL const char *awaited_object;

void threads_library_find(void)
{
    const struct threads_library *found = dlsym(RTLD_DEFAULT, NAME_OF(THREADS_LIBRARY_SYMBOL));
    dlerror();
    if (found) {
        has_threads_library = true;
        threads_library = *found;
        sys_detour = found->gate;
    }
}

/* The calls of the loop, of other coroutines and of signal handlers are not the thread's own. */
static bool is_limited(const void *futex, co_time_t *deadline)
{
    const env_t *env = env_peek();
    const routine_t *main = env ? env->main : NULL;
    if (!env || env->current != main || env->loop.depth || handler_depth || main->shielded)
        return false;
    *deadline = load_relaxed(&main->alerts) & ALERT_DEADLINE ? main->wait->deadline : CO_FOREVER;
    return main->flags & ROUTINE_THREAD &&
           (!futex || (size_t)((const char *)futex - awaited_object) < sizeof(pthread_cond_t));
}

/* On a kernel thread only the hooks can cut a call short. */
static void on_release(void)
{
    env_t *env = env_peek();
    if (env) {
        env->main->hooks = true;
        env->thread_id = (int)sys(gettid, 0);
    }
}

void thread_enrol_as_task(routine_t *main)
{
    static const struct thread_client client = {is_limited, on_release};
    int id = threads_library.enrol ? threads_library.enrol(&client) : 0;
    if (!id)
        on_release();
    store_relaxed(&main->arg, (void *)(intptr_t)id);
    if (!(main->flags & ROUTINE_THREAD)) {
        main->detached = TASK_DETACHED;
        main->flags |= ROUTINE_THREAD;
    }
}

void thread_after_fork(routine_t *main)
{
    if (!(main->flags & ROUTINE_THREAD))
        return;
    store_relaxed(&main->arg, NULL);
    /* The threads library cannot start inside a signal handler. */
    if (handler_depth)
        on_release();
    else
        thread_enrol_as_task(main);
    int id = thread_library_id(main);
    if (id && load_relaxed(&main->alerts) & ALERT_CANCEL)
        threads_library.cancel(id);
}

void thread_wait_begin(const void *object)
{
    awaited_object = object;
}

int thread_wait_end(int error)
{
    awaited_object = NULL;
    const routine_t *co = error == ETIMEDOUT ? routine_peek() : NULL;
    return co && co->flags & ROUTINE_THREAD && wait_check(co) ? wait_check(co) : error;
}
