/* Runs one of the tests of pthread programs under `corun --stats`. */
#ifndef TEST_PRELOAD_CORUN_STATS_H
#define TEST_PRELOAD_CORUN_STATS_H

#include "test/preload/shell.h"

#define CORUN "\"$BUILT/bin/corun\" "
#define CROWD "\"$PROGRAMS/crowd\" "

/* A format for shell(), which takes the test's name and corun's other options. */
#define RUN_WITH_STATS                                                                             \
    "CK_FORK=no CK_RUN_CASE=%s \"$BUILT/bin/corun\" --stats %s \"$BUILT/test/preload\""

/* The run must have passed. */
static inline long figure_after(const struct outcome *outcome, const char *label)
{
    expect_outcome(outcome, 0, label);
    ck_assert_ptr_null(strstr(outcome->output, "Checks: 0"));
    return atol(strstr(outcome->output, label) + strlen(label));
}

#endif
