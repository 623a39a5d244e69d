/* Reads an ELF file to see whether the preload library can serve it. */
#ifndef LAUNCHER_COMMAND_BINARY_H
#define LAUNCHER_COMMAND_BINARY_H

/* Returns the rest of a sentence that begins "it", or NULL if nothing stands in the way. */
const char *binary_obstacle(int fd);

/* With this obstacle the program must not be run at all. */
extern const char binary_is_damaged[];

#endif
