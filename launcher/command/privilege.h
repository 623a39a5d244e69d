/* Foresees the loader's secure mode, in which it ignores our LD_PRELOAD. */
#ifndef LAUNCHER_COMMAND_PRIVILEGE_H
#define LAUNCHER_COMMAND_PRIVILEGE_H

/* Returns the rest of a sentence that begins "it", or NULL if running `path` gains no privilege. */
const char *privilege_obstacle(const char *path);

#endif
