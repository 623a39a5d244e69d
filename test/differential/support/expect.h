/* Assertions that make no call unless they fail. Check's own take a lock and write to a file each
 * time, which would disturb errno and the very hooks under test. */
#ifndef TEST_DIFFERENTIAL_EXPECT_H
#define TEST_DIFFERENTIAL_EXPECT_H

#include <errno.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
/* Name the stage and the case within a test, for failure and timeout reports. */
void expect_stage(const char *name);
void expect_case(const char *what, const char *on);

void expect_fail(const char *file, int line, const char *format, ...)
    __attribute__((noreturn, format(printf, 3, 4)));
#ifdef __cplusplus
}
#endif

#define FAIL(...) expect_fail(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))

/* `relation` is "==", ">=" or "<". Returns `actual`. */
static inline long long expect_that(long long actual, const char *relation, long long expected,
                                    const char *text, const char *file, int line)
{
    if (*relation == '=' ? actual != expected : (*relation == '<') != (actual < expected))
        expect_fail(file, line, "%s is %lld, not %s %lld (errno: %s)", text, actual, relation,
                    expected, strerror(errno));
    return actual;
}

#define EXPECT_THAT(text, actual, relation, expected)                                              \
    expect_that(actual, relation, expected, text, __FILE__, __LINE__)
#define EXPECT_EQ(actual, expected) EXPECT_THAT(#actual, actual, "==", expected)
#define EXPECT_GE(actual, least) EXPECT_THAT(#actual, actual, ">=", least)
#define EXPECT_LT(actual, bound) EXPECT_THAT(#actual, actual, "<", bound)
#define EXPECT_OK(call) EXPECT_THAT(#call, call, "==", 0)

/* The result of a call that must not be negative. */
#define MUST(call) EXPECT_THAT(#call, call, ">=", 0)

#define EXPECT_FAILS(call, error)                                                                  \
    (EXPECT_THAT(#call, call, "==", -1), EXPECT_THAT("errno of " #call, errno, "==", error))

/* `buffer` starts with `text`. */
#define EXPECT_TEXT(buffer, text) EXPECT(memcmp(buffer, text, strlen(text)) == 0)

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#endif
