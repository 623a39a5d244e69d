/* The library lies dormant, and costs nothing, until the process makes a second thread. It is
 * dormant again in the child of a fork, and when a process with one thread has been dissolved. */
#ifndef LAUNCHER_ENTRY_START_H
#define LAUNCHER_ENTRY_START_H

/* The child of a fork calls this once the kernel has its state back. */
void start_over(void);

/* Ends the dormancy of a process that has one thread, if it is dormant. */
void start_now(void);

/* This is dissolve_join's last step. */
void start_after_dissolving(const char *reason);

/* The program is about to make a thread. If that cannot be a coroutine, this says why, once. */
void start_explain(void);

/* A dormant process is about to do something that corun could not work after. */
void start_never(const char *reason);

#endif
