/* A frame far larger than a guard must run into the guard, and not into the stack below it. */
#include "co_routine.h"

#include <signal.h>
#include <unistd.h>

static void *leap(void *unused)
{
    volatile char frame[300 << 10];
    frame[0] = 1;
    return frame[0] ? unused : NULL;
}

static void report(int number)
{
    _exit(number != SIGSEGV || write(STDOUT_FILENO, "faulted\n", 8) != 8);
}

int main(void)
{
    stCoRoutine_t *below, *above;
    if (signal(SIGSEGV, report) == SIG_ERR || co_create(&below, NULL, leap, NULL) ||
        co_create(&above, NULL, leap, NULL))
        return 1;
    co_resume(above);
    return 1;
}
