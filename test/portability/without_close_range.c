/* Runs a command as on a kernel from before close_range. */
#include "test/preload/deny.h"

#include <err.h>
#include <errno.h>

int main(int argc, char **argv)
{
    if (argc > 1 && !give_up_new_privileges() && !deny_call(SYS_close_range, ENOSYS, 0))
        execvp(argv[1], argv + 1);
    err(1, "cannot run the command");
}
