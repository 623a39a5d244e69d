/* A signal handler that notes what it saw. */
#ifndef TEST_PRELOAD_RECORDER_H
#define TEST_PRELOAD_RECORDER_H

#include "test/preload/support.h"

/* `count` is written last, so the rest is valid once it has changed. */
extern struct record {
    siginfo_t info;
    pthread_t thread;
    sigset_t mask;
    void *frame;
    atomic_int count;
} recorded;

handler_fn record;

#endif
