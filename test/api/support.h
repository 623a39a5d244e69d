/* What the tests of the public API share. Every helper fails the test if it cannot do its job. */
#ifndef TEST_API_SUPPORT_H
#define TEST_API_SUPPORT_H

#include "co_routine.h"
#include "test/runner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED 1
#else
#define SANITIZED 0
#endif

/* Check's own assertions lock and write a file even when they pass. That would change errno, need
 * stack, and order the threads whose races we look for. */
#define EXPECT(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))
#define EXPECT_ORDER(left, operator, right)                                                        \
    do {                                                                                           \
        long long left_ = (long long)(left), right_ = (long long)(right);                          \
        if (!(left_ operator right_))                                                              \
            fail_with(__FILE__, __LINE__, #left " " #operator" " #right, left_, right_);           \
    } while (0)
#define EXPECT_EQ(left, right) EXPECT_ORDER(left, ==, right)
#define EXPECT_LE(left, right) EXPECT_ORDER(left, <=, right)
#define EXPECT_OK(call) EXPECT_EQ(call, 0)

/* Tests that measure or limit the process, which a sanitizer or an emulator would falsify. */
#define NATIVE_TEST_LOOP(name, runs)                                                               \
    TEST_LOOP_IF(is_native(), "a run without sanitizer or emulator", name, runs)
#define NATIVE_TEST(name) NATIVE_TEST_LOOP(name, 1)

/* A test that runs on private stacks and on one shared stack: pass STACKS as the attributes. */
#define STACK_TEST(name) TEST_LOOP(name, 2)
#define STACKS stack_kind(_i)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(array)[0]))
#define AS_POINTER(number) ((void *)(intptr_t)(number))
#define AS_NUMBER(pointer) ((intptr_t)(pointer))
#define KIB 1024L
#define MIB (1024L * 1024)
#define HOUR CO_SEC(3600)

#ifdef __cplusplus
extern "C" {
#endif

[[noreturn]] void fail_at(const char *file, int line, const char *what);
[[noreturn]] void fail_with(const char *file, int line, const char *what, long long left,
                            long long right);

/* Coroutines and tasks. `start` creates and resumes; `join` gives the result. */
const stCoRoutineAttr_t *stack_kind(int shared);
stCoRoutine_t *create(const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg);
stCoRoutine_t *start(const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg);
co_task_t spawn(const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg);
intptr_t join(co_task_t task);
void join_all(const co_task_t *tasks, int count);
co_info_t info_of(const stCoRoutine_t *co);
co_loop_stats_t loop_stats(void);
void run_loop(void);
/* Runs this thread's tasks until all have ended or are blocked. */
void settle(void);

/* Worker groups. */
co_workers_t *start_workers(int count);
co_task_t spawn_in(co_workers_t *workers, unsigned flags, int worker, pfn_co_routine_t fn,
                   void *arg);

/* Bodies. The sleeper takes microseconds and returns co_sleep's result. */
void *return_arg(void *arg);
void *yield_once(void *arg);
void *sleep_usec(void *duration);
void *wait_for_cancel(void *unused);
void *note_arg(void *letter);

/* A record of the order in which things happen on one thread. `expect_notes` also empties it. */
void note(int letter);
#define EXPECT_NOTES(expected) expect_notes(__FILE__, __LINE__, expected)
void expect_notes(const char *file, int line, const char *expected);

/* Threads. `on_thread` starts one and joins it. */
pthread_t start_thread(pfn_co_routine_t fn, void *arg);
intptr_t join_thread(pthread_t thread);
intptr_t on_thread(pfn_co_routine_t fn, void *arg);

/* A number below `bound` from the sequence that `state` was seeded for. */
unsigned random_below(uint64_t *state, unsigned bound);
void spin_for(co_time_t duration);

/* The process. */
bool is_native(void);
/* `count` where is_native, else a twentieth of it. */
int scaled(int count);
/* A figure from /proc/self/status, such as "VmRSS" in KiB. */
long process_status(const char *field);
int open_descriptors(void);
/* Lets the address space grow by `bytes` at most; -1 lifts the limit. */
void limit_growth(long bytes);
/* Between these calls standard error is recorded, a child's too. */
void capture_stderr(void);
const char *captured_stderr(void);
int count_lines(const char *text);
/* Runs fn(variant) in a child that dumps no core, and gives its wait status. */
int status_of_child(void (*fn)(int), int variant);

#ifdef __cplusplus
}
#endif
#endif
