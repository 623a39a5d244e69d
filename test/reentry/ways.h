/* Every way in which a hooked call can switch. */
#ifndef TEST_REENTRY_WAYS_H
#define TEST_REENTRY_WAYS_H

/* The last two wait for input, which no allocator does. */
enum { WAYS = 13, ALLOCATOR_WAYS = WAYS - 2, LOOKUP_WAY = 10 };

/* While this is set, the thread that a way waits for keeps the wait going. */
extern _Atomic int way_prolonged;

/* Starts that thread. */
void way_prepare(void);
void way_wait(int way);

#endif
