/* From the name on the command line to the running program. Each call exits with a message and
 * status 126 or 127 if it cannot go on. */
#ifndef LAUNCHER_COMMAND_PROGRAM_H
#define LAUNCHER_COMMAND_PROGRAM_H

/* Searches PATH as execvp does. The result holds a slash. */
const char *program_find(const char *name);

/* Follows #! lines to the binary that the kernel would load, and returns why the library cannot
 * serve it, or NULL. */
const char *program_obstacle(const char *path);

[[noreturn]] void program_exec(const char *path, char **argv);

#endif
