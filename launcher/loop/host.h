#ifndef LAUNCHER_LOOP_HOST_H
#define LAUNCHER_LOOP_HOST_H

#include "core/host.h"

/* This is how the runtime reaches the carriers. */
extern INTERNAL const struct host launcher_host;

#endif
