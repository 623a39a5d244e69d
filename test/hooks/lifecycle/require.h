/* The assertion of a program that runs where Check cannot: before main and after it. */
#ifndef TEST_HOOKS_LIFECYCLE_REQUIRE_H
#define TEST_HOOKS_LIFECYCLE_REQUIRE_H

#include <stdio.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), _exit(1)))

#endif
