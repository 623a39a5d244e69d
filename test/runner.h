/* Defines Check tests that register themselves. Each runs in its own process. CK_RUN_CASE=NAME
 * runs one test, and CK_TIMEOUT_MULTIPLIER stretches the time limit on slow builds. */
#ifndef TEST_RUNNER_H
#define TEST_RUNNER_H

#include <check.h>

#ifdef __cplusplus
extern "C" {
#endif
void runner_add(const TTest *test, int runs);
#ifdef __cplusplus
}
#endif

/* A test that runs `runs` times, with `_i` counting from 0. */
#define TEST_LOOP(name, runs)                                                                      \
    static void name##_body(int _i);                                                               \
    __attribute__((constructor)) static void name##_add(void)                                      \
    {                                                                                              \
        static const TTest test = {#name, name##_body, __FILE__, __LINE__};                        \
        runner_add(&test, runs);                                                                   \
    }                                                                                              \
    static void name##_body(int _i __attribute__((unused)))

#define TEST(name) TEST_LOOP(name, 1)

#endif
