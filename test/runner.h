/* Defines Check tests that register themselves. Each runs in its own process. CK_RUN_CASE=NAME
 * runs one test, and CK_TIMEOUT_MULTIPLIER stretches the time limit on slow builds. With
 * TEST_ON_A_THREAD set, each test runs on a new thread of its process. */
#ifndef TEST_RUNNER_H
#define TEST_RUNNER_H

#include <check.h>

/* Check defines this deprecated macro, which breaks the headers of C++. */
#undef fail

#ifdef __cplusplus
extern "C" {
#endif
void runner_add(const TTest *test, int runs);
void runner_call(void (*body)(int), int run);
bool runner_uses_threads(void);
/* Returns whether the time limit has been stretched. */
bool runner_is_slow(void);
/* Unless `condition` holds, ends the test, and the runner reports it as skipped for lack of `need`.
 * Call it from the test's own process. */
void skip_unless(bool condition, const char *need);
#ifdef __cplusplus
}
#endif

/* A test that runs `runs` times, with `_i` counting from 0. */
#define TEST_LOOP(name, runs)                                                                      \
    static void name##_body(int _i);                                                               \
    static void name##_call(int run)                                                               \
    {                                                                                              \
        runner_call(name##_body, run);                                                             \
    }                                                                                              \
    __attribute__((constructor)) static void name##_add(void)                                      \
    {                                                                                              \
        static const TTest test = {#name, name##_call, __FILE__, __LINE__};                        \
        runner_add(&test, runs);                                                                   \
    }                                                                                              \
    static void name##_body(int _i __attribute__((unused)))

#define TEST(name) TEST_LOOP(name, 1)

/* A TEST_LOOP that is skipped as a whole unless `condition` holds. */
#define TEST_LOOP_IF(condition, need, name, runs)                                                  \
    static void name##_if_able(int _i);                                                            \
    TEST_LOOP(name, (condition) ? (runs) : 1)                                                      \
    {                                                                                              \
        skip_unless(condition, need);                                                              \
        name##_if_able(_i);                                                                        \
    }                                                                                              \
    static void name##_if_able(int _i __attribute__((unused)))

#endif
