/* A bounded pipeline: one task counts, four slow ones square, and main adds up. A full channel
 * holds back its sender, and closing a channel tells the next stage that no more is coming. */
#include "example.h"

enum { LAST = 100, SQUARERS = 4, CAPACITY = 8 };

static co_chan_t *numbers, *squares;

static void *count(void *unused)
{
    for (long number = 1; number <= LAST; number++)
        check(co_chan_send(numbers, &number, CO_FOREVER), "co_chan_send");
    co_chan_close(numbers);
    return unused;
}

static void *square(void *unused)
{
    long number;
    while (co_chan_recv(numbers, &number, CO_FOREVER) == 0) {
        co_sleep(CO_MSEC(1)); /* Stands for a call to another service. */
        number *= number;
        check(co_chan_send(squares, &number, CO_FOREVER), "co_chan_send");
    }
    return unused;
}

static void *run_squarers(void *unused)
{
    co_task_t squarers[SQUARERS];
    for (int i = 0; i < SQUARERS; i++)
        check(co_spawn(&squarers[i], NULL, square, NULL), "co_spawn");
    for (int i = 0; i < SQUARERS; i++)
        check(co_join(squarers[i], NULL), "co_join");
    co_chan_close(squares);
    return unused;
}

int main(void)
{
    numbers = allocated(co_chan_alloc(sizeof(long), CAPACITY));
    squares = allocated(co_chan_alloc(sizeof(long), CAPACITY));
    check(co_spawn(NULL, NULL, count, NULL), "co_spawn");
    check(co_spawn(NULL, NULL, run_squarers, NULL), "co_spawn");

    long sum = 0, value;
    while (co_chan_recv(squares, &value, CO_FOREVER) == 0)
        sum += value;
    printf("the squares of 1 to %d add up to %ld\n", LAST, sum);

    co_chan_free(numbers);
    co_chan_free(squares);
}
