/* What the preload library needs of the CPU and the kernel. */
#ifndef LAUNCHER_COMMAND_MACHINE_H
#define LAUNCHER_COMMAND_MACHINE_H

struct machine {
    bool x86_64, dispatch, fsgsbase, xsave;
};

/* A seccomp filter could end the command for asking about dispatch, so if the process is
 * `filtered`, that is left to the library. */
struct machine machine_probe(bool filtered);

/* Says why `machine` will not do, or returns NULL. */
const char *machine_obstacle(struct machine machine);

#endif
