/* Asks three back ends at once under a deadline. The first answer wins, and the rest are cancelled.
 * Usage: fan_out [DEADLINE_MS] */
#include "example.h"

struct backend {
    const char *name;
    int delay_ms;
};

static struct backend backends[] = {{"far", 60000}, {"near", 20}, {"busy", 30000}};

/* Returns the back end if it has answered, and otherwise NULL. */
static void *ask(void *arg)
{
    const struct backend *backend = arg;
    /* The sleep stands for connect, write and read, which heed the deadline as it does. */
    return co_sleep(CO_MSEC(backend->delay_ms)) == 0 ? arg : NULL;
}

int main(int argc, char **argv)
{
    int deadline_ms = number_argument(argc, argv, 1, 10000, 1000000);
    check(co_set_deadline(co_now() + CO_MSEC(deadline_ms), NULL), "co_set_deadline");

    co_scope_t *scope = allocated(co_scope_alloc(NULL, 0));
    for (size_t i = 0; i < sizeof backends / sizeof *backends; i++)
        check(co_scope_spawn(scope, NULL, ask, &backends[i], CO_FOREVER), "co_scope_spawn");
    void *winner = NULL;
    while (!winner && co_scope_next(scope, &winner, CO_FOREVER) == 0)
        continue;
    co_scope_free(scope); /* This cancels the others, and waits for them. */

    if (winner)
        printf("%s answered first\n", ((struct backend *)winner)->name);
    else
        puts("no answer in time");
}
