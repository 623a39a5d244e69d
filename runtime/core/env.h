/* This file makes a thread's env, and lets other threads reach it. */
#ifndef CORE_ENV_H
#define CORE_ENV_H

#include "core/routine.h"

extern INTERNAL THREAD_LOCAL env_t *env_of_thread;

/* Returns this thread's env, or NULL. A coroutine may change thread in any switch. On ARM64 the
 * compiler would keep the old thread's pointer in a register, so there it is read anew each time.
 */
INLINE env_t *env_peek(void)
{
#ifdef __aarch64__
    char *thread;
    long offset;
    __asm__("adrp %0, :gottprel:env_of_thread; ldr %0, [%0, #:gottprel_lo12:env_of_thread]"
            : "=r"(offset));
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(thread));
    return *(env_t **)(thread + offset);
#else
    return env_of_thread;
#endif
}

/* core/attach.c defines this, env_bequeath and env_adopt. Within the core, only the files of public
 * calls may use them or env_get. */
env_t *env_attach(void);

/* Returns this thread's env, which it makes on first use; or NULL if memory has run out. */
INLINE env_t *env_get(void)
{
    env_t *env = env_peek();
    return likely(env) ? env : env_attach();
}

/* Returns the running coroutine, or NULL on a thread that has no env. */
INLINE routine_t *routine_peek(void)
{
    env_t *env = env_peek();
    return env ? env->current : NULL;
}

INLINE lock_holder holder_of(const env_t *env)
{
    return env ? env->holder : LOCK_UNBIASED;
}

/* Returns an env that is tied to no thread and uses nothing of libc's, or NULL if memory has run
 * out. */
env_t *env_new(void);

/* When the calling thread ends, which a task can make it do with pthread_exit, its env is not
 * freed. The coroutines that are tied to the thread end, and heir(env) must have another thread
 * call env_adopt. NULL undoes this. */
void env_bequeath(void (*heir)(env_t *env));
/* Makes `env` the calling thread's. Returns false if memory has run out. */
bool env_adopt(env_t *env);

/* A signal handler that forks may have interrupted the runtime, so the child cannot be put in order
 * there. It names a function instead, which the next env_settle_fork of this thread calls. */
void env_defer_fork(env_t *env, void (*repair)(void));
/* The loop calls this. So must whoever starts a thread, or hands one some work. */
void env_settle_fork(void);

/* Returns the first of all the envs ever made, which post.next links. It is safe in a signal
 * handler. */
env_t *env_list(void);

/* Wakes the loop if it sleeps. Call it after a read-modify-write that gave the loop work: that and
 * the load in here pair with the store and loads in core/loop.c's loop_sleep, so either the loop
 * sees the work or we see it asleep. */
void env_nudge(env_t *env);

/* The env's own thread calls this when it gives the loop work. Only an embedded loop can be asleep
 * while its thread runs. */
INLINE void env_nudge_own(env_t *env)
{
    if (unlikely(env->loop.embedded) && !env->loop.depth)
        env_nudge(env);
}

/* Both are safe in a signal handler. */
void env_request(env_t *env, unsigned request);
void env_request_all(unsigned request);

/* This is the one interface through which hook/ plugs into the core, as core/host.h is the
 * launcher's. hook/ sets each field before it can be needed, and no lock guards them. In the
 * preload library they keep their first values. */
extern INTERNAL struct interposer {
    /* These are the loader's lock for loading, and after it the one for its list of objects. */
    const pthread_mutex_t *loader_locks;
    int has_allocator; /* The process has an allocator other than libc's. */
    /* These say whether the caller's stack has a frame of the loader, or of that allocator. */
    bool (*in_loader)(void);
    bool (*in_allocator)(void);
    /* A loop calls this after REQUEST_CALL, to make the wakes that signal handlers could not. */
    void (*after_handlers)(env_t *env);
} interposer;

#endif
