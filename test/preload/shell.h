/* Runs a command line in an empty temporary folder, with $PROGRAMS naming what was built from
 * programs/ and $BUILT naming the folder that holds bin/corun. */
#ifndef TEST_PRELOAD_SHELL_H
#define TEST_PRELOAD_SHELL_H

#include "test/preload/support.h"

struct outcome {
    int status;
    /* Standard output and standard error together. */
    char output[8192];
};

/* Valid until the next call. */
__attribute__((format(printf, 1, 2))) const struct outcome *shell(const char *format, ...);

/* The output must hold `text`. */
void expect_outcome(const struct outcome *outcome, int status, const char *text);

#endif
