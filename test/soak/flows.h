/* All that differs between the server on tasks and the one on threads. Each exits on failure. */
#ifndef TEST_SOAK_FLOWS_H
#define TEST_SOAK_FLOWS_H

typedef void *(*flow_fn)(void *);

/* Runs `first`, which never returns. On tasks, `workers` above 0 asks for a group. */
void flows_run(flow_fn first, int workers);
void flow_start(flow_fn fn, void *arg);
/* Runs fn(arg) beside the caller for a moment, then cancels it and waits for it. */
void flow_run_and_cancel(flow_fn fn, void *arg, unsigned microseconds);
/* Sets PR_SET_KEEPCAPS for the caller alone. A task has no rights of its own. */
void flow_change_rights(void);
#endif
