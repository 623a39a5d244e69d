/* These hooks tell io/ that another program is about to inherit our descriptors. */
#include "fd/fd.h"
#include "hook/hook.h"

#include <spawn.h>
#include <stdarg.h>
#include <unistd.h>

#define HOOK_EXEC(name, version, parameters, arguments)                                            \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        fd_share_all(true);                                                                        \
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
        fd_share_all(true);                                                                        \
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
