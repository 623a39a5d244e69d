/* fork, exec, and waiting for children. */
#include "core/fork.h"
#include "core/handler.h"
#include "core/wait.h"
#include "fd/registry.h"
#include "hook/claim.h"
#include "hook/hook.h"
#include "hook/turnstile.h"
#include "io/helper.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Tells the launcher that a program has the static library in it. */
__attribute__((section(".corun.library"), used, retain)) static const char library_mark[] =
    CORUN_VERSION;

static THREAD_LOCAL bool hooks_before_fork;

/* A signal handler may have interrupted the holder of memory_lock, so its fork takes no lock. */
static void fork_prepare(void)
{
    fd_share_all(false);
    if (handler_depth)
        return;
    env_settle_fork();
    /* Other libraries' handlers take locks, and must not park while we hold ours. */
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
        co_enable_hook_sys();
}

static void child_repair(env_t *env, bool keep_siblings)
{
    handler_after_fork();
    fork_leave_behind(env, keep_siblings);
    helper_after_fork(env);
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
}

__attribute__((constructor(101))) static void fork_watch(void)
{
    handler_after_fork();
    pthread_atfork(fork_prepare, fork_parent, fork_child);
}

/* fork without the program's handlers; ours it still needs. */
EXPORT pid_t _Fork(void)
{
    fork_prepare();
    pid_t pid = REAL(_Fork)();
    (pid ? fork_parent : fork_child)();
    return pid;
}

#define HOOK_EXEC(name, version, parameters, arguments)                                            \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        io_before_exec();                                                                          \
        return REAL_VERSION(name, version) arguments;                                              \
    }

HOOK_EXEC(execve, NULL, (const char *path, char *const argv[], char *const envp[]),
          (path, argv, envp))
HOOK_EXEC(execvpe, NULL, (const char *file, char *const argv[], char *const envp[]),
          (file, argv, envp))
HOOK_EXEC(execv, NULL, (const char *path, char *const argv[]), (path, argv))
HOOK_EXEC(execvp, NULL, (const char *file, char *const argv[]), (file, argv))
HOOK_EXEC(fexecve, NULL, (int fd, char *const argv[], char *const envp[]), (fd, argv, envp))

/* File actions can copy any descriptor where no hook sees it. */
#define HOOK_SPAWN(name)                                                                           \
    EXPORT int name(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,    \
                    const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])   \
    {                                                                                              \
        if (actions)                                                                               \
            fd_share_all(false);                                                                   \
        io_before_exec();                                                                          \
        return REAL_VERSION(name, SINCE_X86("GLIBC_2.15"))(pid, program, actions, attributes,      \
                                                           argv, envp);                            \
    }
HOOK_SPAWN(posix_spawn)
HOOK_SPAWN(posix_spawnp)

/* With `listed_envp`, the environment follows the list's NULL. */
static int exec_listed(int (*exec)(const char *, char *const[], char *const[]), const char *program,
                       const char *first, va_list rest, bool listed_envp)
{
    size_t count = 1;
    va_list counting;
    va_copy(counting, rest);
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);
    char *argv[count];
    for (size_t i = 0; i < count; i++)
        argv[i] = i ? va_arg(rest, char *) : (char *)first;
    return exec(program, argv, listed_envp ? va_arg(rest, char **) : environ);
}

#define HOOK_LISTED(name, exec, listed_envp)                                                       \
    EXPORT int name(const char *program, const char *first, ...)                                   \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_listed(exec, program, first, rest, listed_envp);                         \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

HOOK_LISTED(execl, execve, false)
HOOK_LISTED(execle, execve, true)
HOOK_LISTED(execlp, execvpe, false)

HOOK_AS(pid_t, wait4, wait4, (pid_t pid, int *status, int options, struct rusage *usage),
        (pid, status, options, usage))
HOOK_AS(pid_t, waitpid, wait4, (pid_t pid, int *status, int options), (pid, status, options))
HOOK_AS(int, waitid, waitid, (idtype_t type, id_t id, siginfo_t *info, int options),
        (type, id, info, options))

EXPORT pid_t wait(int *status)
{
    return waitpid(-1, status, 0);
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage)
{
    return wait4(-1, status, options, usage);
}

/* A wait that is cut short kills the shell, as cancelling a thread in `system` does. */
static int shell_wait(pid_t pid)
{
    int status;
    pid_t result;
    while ((result = waitpid(pid, &status, 0)) < 0 && errno == EINTR)
        continue;
    if (result >= 0)
        return status;
    int error = errno;
    if (error != ECHILD) {
        bool shielded = co_shield(true);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        co_shield(shielded);
    }
    return (int)sys_to_libc(-error);
}

/* While any `system` runs, the process ignores SIGINT and SIGQUIT. `restored` gets those of them
 * that the shell must have back. */
static void keyboard_signals_ignore(int change, sigset_t *restored)
{
    static const int numbers[] = {SIGINT, SIGQUIT};
    static struct sigaction before[count_of(numbers)];
    static int running;
    static spin_t lock;
    spin_take(&lock);
    running += change;
    sigemptyset(restored);
    for (size_t i = 0; i < count_of(numbers); i++) {
        if (change > 0 && running == 1)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = SIG_IGN}, &before[i]);
        else if (!running)
            sigaction(numbers[i], &before[i], NULL);
        if (before[i].sa_handler != SIG_IGN)
            sigaddset(restored, numbers[i]);
    }
    spin_drop(&lock);
}

EXPORT int system(const char *command)
{
    if (!io_parks() || !command) {
        io_before_exec();
        return REAL(system)(command);
    }
    sigset_t restored;
    keyboard_signals_ignore(1, &restored);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &restored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t pid;
    char *argv[] = {"sh", "-c", "--", (char *)command, NULL};
    int error = posix_spawn(&pid, "/bin/sh", NULL, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    int status = error ? W_EXITCODE(127, 0) : shell_wait(pid);
    keyboard_signals_ignore(-1, &restored);
    if (error)
        errno = error;
    return status;
}
