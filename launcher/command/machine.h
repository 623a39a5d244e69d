/* What the preload library needs of the CPU and the kernel. */
#ifndef LAUNCHER_COMMAND_MACHINE_H
#define LAUNCHER_COMMAND_MACHINE_H

#include <stdbool.h>

struct machine {
    bool x86_64, dispatch, fsgsbase, xsave;
};

struct machine machine_probe(void);

/* Says why `machine` will not do, or returns NULL. */
const char *machine_obstacle(struct machine machine);

#endif
