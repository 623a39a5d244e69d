#ifndef HOOK_PROCESS_H
#define HOOK_PROCESS_H

#include <spawn.h>

/* Starts `sh -c command`, as system and popen do. Returns 0 or an errno value. */
int shell_spawn(pid_t *pid, const char *command, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes);

/* Waits for the shell and returns its status, or -1 and sets errno. A wait that is cut short kills
 * it, as cancelling a thread in `system` does. */
int shell_wait(pid_t pid);

#endif
