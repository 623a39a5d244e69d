/* One of every kind of hooked wait that can fail, so that a rule can be tested on them all. */
#ifndef TEST_HOOKS_WAITS_H
#define TEST_HOOKS_WAITS_H

/* The first DESCRIPTOR_WAITS wait for one descriptor to be ready. */
enum { DESCRIPTOR_WAITS = 15, WAITS = 26 };

/* Sets up a wait. Returns its descriptor, for those that have one. */
int wait_prepare(int wait);

/* Makes the call. Returns 0 if it succeeded with the right result, or else its error. */
int wait_call(int wait);

/* What the call gives after it has been cut short on a connection, or 0 if it can go on. */
int wait_error_once_broken(int wait);

/* Lets exactly one call succeed, now or later. */
void wait_satisfy(int wait);

#endif
