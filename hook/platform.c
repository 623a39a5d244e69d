/* This file learns what the library is running on, and says so where it cannot work. */
#include "base/log.h"
#include "base/sys.h"
#include "core/thread.h"

#include <string.h>
#include <sys/utsname.h>

/* A static link fails, since libc.a defines the hooks' names too. GNU ld first prints this line,
 * because only the start-up code of a static program refers to the symbol. */
__asm__(".pushsection .gnu.warning.__rela_iplt_start\n"
        ".string \"libcorun does not support -static, since its hooks call the shared libc\"\n"
        ".popsection");

/* gVisor calls itself Linux 4.4, so a low version counts only if close_range, of 5.9, is missing
 * too. That alone does not count either, since a sandbox may hide the call. */
__attribute__((constructor(101))) static void kernel_check(void)
{
    struct utsname system;
    if (sys(uname, &system) || strverscmp(system.release, "5.10") >= 0 ||
        sys(close_range, 1, 0, 0) != -ENOSYS)
        return;
    log_line("this program needs Linux 5.10 or later, not %s", system.release);
    sys(exit_group, 1);
}

__attribute__((constructor(101))) static void threads_library_look_for(void)
{
    threads_library_find();
}
