/* Usage: shared_stacks [COROUTINES]
 * Many coroutines on four stacks. A suspended one keeps only its live bytes, so it costs far less
 * than a page. In return, nobody else may use the address of its locals while it is suspended. */
#include "example.h"

enum { STEPS = 3 };

static long total;

static void *count(void *unused)
{
    for (int step = 1; step <= STEPS; step++) {
        total += step;
        co_yield_ct();
    }
    return unused;
}

int main(int argc, char **argv)
{
    int coroutines = number_argument(argc, argv, 1, 100000, 100000000);
    stCoRoutine_t **all = allocated(calloc(coroutines + 1, sizeof *all));
    stCoRoutineAttr_t attr = {.share_stack = allocated(co_alloc_sharestack(4, 128 * 1024))};

    for (int i = 0; i < coroutines; i++)
        check(co_create(&all[i], &attr, count, NULL), "co_create");
    for (int step = 1; step <= STEPS; step++)
        for (int i = 0; i < coroutines; i++)
            co_resume(all[i]);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%d coroutines counted to %ld in %ld KiB\n", coroutines, total, usage.ru_maxrss);

    for (int i = 0; i < coroutines; i++)
        co_release(all[i]);
    check(co_free_sharestack(attr.share_stack), "co_free_sharestack");
    free(all);
}
