/* What the preload library needs of the CPU and the kernel. */
#ifndef CORUN_LAUNCHER_MACHINE_H
#define CORUN_LAUNCHER_MACHINE_H

#include <stdbool.h>

struct machine {
    bool x86_64, dispatch, fsgsbase, xsave;
};

struct machine machine_probe(void);

/* Says why `machine` will not do, or returns NULL. */
const char *machine_obstacle(struct machine machine);

#endif
