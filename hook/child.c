/* These hooks wait for a child process. */
#include "fd/fd.h"
#include "hook/hook.h"

#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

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
        fd_share_all(true);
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
