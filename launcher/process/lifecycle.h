/* Threads begin and end. */
#ifndef LAUNCHER_PROCESS_LIFECYCLE_H
#define LAUNCHER_PROCESS_LIFECYCLE_H

#include "launcher/thread/handler.h"
#include "launcher/thread/thread.h"

/* Makes the caller the main thread, running solo on the first carrier. Returns false if memory has
 * run out. */
bool thread_adopt(void);

/* Runs the program's code next. */
void thread_go_outside(void);

struct clone_request {
    uint64_t flags;
    char *stack, *tls;
    uint32_t *parent_id, *child_id;
    char *stack_low; /* This is NULL if the call does not say. */
};

/* Serves clone with CLONE_THREAD. */
long thread_clone(const struct clone_request *request, const greg_t *registers);
call_handler exit_call, madvise_call;

#endif
