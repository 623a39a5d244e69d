#ifndef WORKERS_GROUP_H
#define WORKERS_GROUP_H

#include "workers/worker.h"

enum { WORKERS_MAX = 1024 };

/* Starts a group whose threads get their env from make_env. With `first`, that env is worker 0,
 * whose thread must call worker_run itself. */
int group_start(co_workers_t **out, int count, env_t *first, env_t *(*make_env)(void),
                void (*on_start)(int, void *), void *arg);

#endif
