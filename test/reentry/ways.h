/* Every way in which a hooked call can switch. */
#ifndef TEST_REENTRY_WAYS_H
#define TEST_REENTRY_WAYS_H

enum { WAYS = 11 };

/* Starts the thread that a way waits for. */
void way_prepare(void);
void way_wait(int way);

#endif
