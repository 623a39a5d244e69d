/* What the tests of threaded programs share. */
#ifndef TEST_PRELOAD_SUPPORT_H
#define TEST_PRELOAD_SUPPORT_H

#include "test/runner.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#else
#include <stdatomic.h>
#endif

/* ck_assert locks and writes a file even when it passes. That would add cancellation points and
 * chances to switch just where a test relies on having none. */
#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : expectation_failed(__FILE__, __LINE__, #condition))
#define EXPECT_ERROR(call, error) EXPECT((call) == -1 && errno == (error))
[[noreturn]] void expectation_failed(const char *file, int line, const char *text);

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define UNUSED __attribute__((unused))
/* Defines a thread's function, which receives `arg`. */
#define THREAD(name) static void *name(void *arg UNUSED)
/* The test's time limit ends a wait that is never satisfied. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    sleep_ms(1)

/* Long enough for another thread to reach its wait as a rule. No test fails if it has not. */
enum { SETTLE_MS = 15, FAR_MS = 60000 };
enum { NOBODY = 65534 };

typedef void *thread_fn(void *);
pthread_t start(thread_fn *function, void *arg);
void *finish(pthread_t thread);
/* Runs `count` threads at once, each given its index, and joins them. */
void run_threads(int count, thread_fn *function);

/* Sleeps through signals. */
void sleep_ms(int ms);
double seconds_on(clockid_t clock);
struct timespec in_ms(clockid_t clock, int ms);

sigset_t set_of(int signal);
void mask(int how, int signal);
bool is_blocked(int signal);
bool is_pending(int signal);
typedef void handler_fn(int, siginfo_t *, void *);
void handle(int signal, handler_fn *handler, int flags);

/* The child exits with 0 if `function` returns. */
pid_t start_child(void (*function)(void));
/* The exit status, or minus the fatal signal. */
int finish_child(pid_t child);

/* An unlinked file, and a new open file description of the same file. */
int temporary_file(void);
int reopen(int fd);
/* The path of a file built from programs/. Valid until the next call. */
char *program_path(const char *name);

#ifdef __cplusplus
}
#endif

#endif
