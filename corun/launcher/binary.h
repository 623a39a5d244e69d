/* Reads an ELF file to see whether the preload library can serve it. */
#ifndef CORUN_LAUNCHER_BINARY_H
#define CORUN_LAUNCHER_BINARY_H

/* Returns the rest of a sentence that begins "it", or NULL if nothing stands in the way. */
const char *binary_obstacle(int fd);

#endif
