/* Hands the preload library and its settings to the program through the environment. */
#ifndef LAUNCHER_COMMAND_ENVIRONMENT_H
#define LAUNCHER_COMMAND_ENVIRONMENT_H

struct settings {
    int jobs;
    bool stats, no_inherit;
    const char *log; /* This is an absolute path, or NULL. */
};

/* Exits with a message if the loader could not be made to find the library. */
void environment_prepare(struct settings settings);

#endif
