/* A library such as libfaketime shifts the program's clocks. If it comes before us, it has turned
 * the times in a call into the kernel's. If it comes after us, as with libcorun.a, they are still
 * by its clock. Either way, they go by the next clock_gettime. */
#include "hook/hook.h"

__attribute__((constructor(101))) static void clock_init(void)
{
    clock_of_program = REAL(clock_gettime);
}
