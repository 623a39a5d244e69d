/* Calls that wait until another thread acts, for tests that treat them all alike. */
#ifndef TEST_PRELOAD_BLOCKING_CALLS_H
#define TEST_PRELOAD_BLOCKING_CALLS_H

/* RESTARTS: SA_RESTART resumes the call. CANCELS: it is a cancellation point. */
enum { RESTARTS = 1, CANCELS = 2 };

struct blocking_call {
    const char *name;
    void (*prepare)(void);
    /* Returns whether it got what `release` gave. If not, errno says why. */
    bool (*wait)(void);
    void (*release)(void);
    int traits;
};

enum { BLOCKING_CALLS = 17 };
extern const struct blocking_call blocking_calls[BLOCKING_CALLS];

/* Removes what would outlive the process. */
void blocking_calls_clean_up(void);

#endif
