#include "base/clock.h"

#include "base/object.h"
#include "base/sys.h"

static int read_by_system_call(clockid_t clock, struct timespec *now)
{
    return (int)sys(clock_gettime, clock, now);
}

clock_reader *clock_of_kernel = read_by_system_call, *clock_of_program;

/* dlsym could give another library's definition. */
__attribute__((constructor(101))) static void clock_find(void)
{
    struct object libc = object_libc();
    const Elf64_Sym *symbol = object_symbol(&libc, "clock_gettime", NULL);
    if (symbol)
        clock_of_kernel = (clock_reader *)(libc.base + symbol->st_value);
}

int64_t deadline_at(clockid_t clock, const struct timespec *time)
{
    clock_reader *reader = clock_of_program ? clock_of_program : clock_of_kernel;
    int64_t at = time->tv_sec < 0 ? 0 : timespec_to_ns(time);
    if ((clock == CLOCK_MONOTONIC && reader == clock_of_kernel) || at == NEVER)
        return at;
    int64_t left = at - clock_read_with(reader, clock);
    return deadline_after(max_of(left, 0));
}
