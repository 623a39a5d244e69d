/* Finds out whether the seccomp filters that the command has inherited allow corun's own calls. */
#ifndef LAUNCHER_COMMAND_SANDBOX_H
#define LAUNCHER_COMMAND_SANDBOX_H

#include <stdbool.h>

/* Tries the calls in a child process, which a filter may end. */
bool sandbox_allows_corun(void);

#endif
