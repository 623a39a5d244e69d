#include "test/runner.h"

#include <errno.h>
#include <stdlib.h>

enum { TIME_LIMIT_SECONDS = 20 };

static Suite *suite;

void runner_add(const TTest *test, int runs)
{
    if (!suite)
        suite = suite_create(program_invocation_short_name);
    TCase *one = tcase_create(test->name);
    tcase_set_timeout(one, TIME_LIMIT_SECONDS);
    tcase_add_loop_test(one, test, 0, runs);
    suite_add_tcase(suite, one);
}

int main(void)
{
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
