#include "test/runner.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TIME_LIMIT_SECONDS = 20 };

static Suite *suite;

/* Check has no result for a skipped test and counts it as passed. So the tests, which run one at a
 * time, record their skips in memory that they share with the runner. */
static struct skips {
    int count;
    char lines[][200];
} *skips;
static int run_count;

void runner_add(const TTest *test, int runs)
{
    if (!suite)
        suite = suite_create(program_invocation_short_name);
    TCase *one = tcase_create(test->name);
    tcase_set_timeout(one, TIME_LIMIT_SECONDS);
    tcase_add_loop_test(one, test, 0, runs);
    suite_add_tcase(suite, one);
    run_count += runs;
}

struct call {
    void (*body)(int);
    int run;
    sigset_t mask;
};

static void *call_make(void *argument)
{
    const struct call *call = argument;
    pthread_sigmask(SIG_SETMASK, &call->mask, NULL);
    call->body(call->run);
    return NULL;
}

bool runner_uses_threads(void)
{
    return getenv("TEST_ON_A_THREAD");
}

bool runner_is_slow(void)
{
    const char *multiplier = getenv("CK_TIMEOUT_MULTIPLIER");
    return multiplier && strtod(multiplier, NULL) > 1;
}

void runner_call(void (*body)(int), int run)
{
    if (!runner_uses_threads()) {
        body(run);
        return;
    }
    /* The process's signals must reach the test's thread. */
    struct call call = {.body = body, .run = run};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &call.mask);
    pthread_t thread;
    if (pthread_create(&thread, NULL, call_make, &call) || pthread_join(thread, NULL))
        ck_abort_msg("The test got no thread");
}

void skip_unless(bool condition, const char *need)
{
    if (condition)
        return;
    (void)snprintf(skips->lines[skips->count++], sizeof *skips->lines, "%s, which needs %s",
                   tcase_name(), need);
    _exit(EXIT_SUCCESS);
}

int main(void)
{
    skips = mmap(NULL, sizeof *skips + run_count * sizeof *skips->lines, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (skips == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int ran = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);

    for (int i = 0; i < skips->count; i++)
        printf("Skipped %s\n", skips->lines[i]);
    printf("%s: %d passed, %d failed, %d skipped\n", program_invocation_short_name,
           ran - failed - skips->count, failed, skips->count);
    return ran > 0 && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
