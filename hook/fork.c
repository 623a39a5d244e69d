/* These handlers keep corun consistent across a fork. */
#include "core/fork.h"
#include "core/handler.h"
#include "core/thread.h"
#include "core/wait.h"
#include "fd/registry.h"
#include "hook/claim.h"
#include "hook/hook.h"
#include "hook/turnstile.h"
#include "io/disk.h"

#include <unistd.h>

static THREAD_LOCAL bool hooks_before_fork;

/* A signal handler may have interrupted the holder of memory_lock, so its fork takes no lock. */
static void fork_prepare(void)
{
    fd_share_all(false);
    if (handler_depth)
        return;
    env_settle_fork();
    /* Other libraries' handlers take locks, and must not park while we hold memory_lock. */
    hooks_before_fork = io_parks();
    co_disable_hook_sys();
    spin_take(&memory_lock);
}

static void fork_parent(void)
{
    if (handler_depth)
        return;
    spin_drop(&memory_lock);
    if (hooks_before_fork)
        routine_peek()->hooks = true;
}

static void child_repair(env_t *env, bool keep_siblings)
{
    handler_after_fork();
    fork_leave_behind(env, keep_siblings);
    helper_after_fork(env);
    disk_after_fork();
    registry_after_fork(env);
    claims_after_fork(env, keep_siblings);
    turnstile_after_fork();
}

/* A handler runs on whichever coroutine it finds, so it counts as outside any. */
static void child_of_handler_repair(void)
{
    child_repair(env_peek(), true);
}

static void fork_child(void)
{
    env_t *env = env_peek();
    lock_after_fork();
    if (!handler_depth)
        child_repair(env, !env || env->current == env->main);
    else if (env)
        env_defer_fork(env, child_of_handler_repair);
    else
        handler_after_fork();
    fork_parent();
    if (env)
        thread_after_fork(env->main);
}

__attribute__((constructor(101))) static void fork_handlers_register(void)
{
    handler_after_fork();
    pthread_atfork(fork_prepare, fork_parent, fork_child);
}

/* _Fork skips the program's handlers, but corun's must still run. */
EXPORT pid_t _Fork(void)
{
    fork_prepare();
    pid_t pid = REAL(_Fork)();
    (pid ? fork_parent : fork_child)();
    return pid;
}
