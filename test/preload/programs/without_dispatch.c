/* Runs a command as on a kernel that does not know the prctl for Syscall User Dispatch. */
#include "test/preload/deny.h"

#include <err.h>
#include <errno.h>

int main(int argc, char **argv)
{
    if (argc > 1 && give_up_new_privileges() == 0 && deny_call(SYS_prctl, EINVAL, 0) == 0)
        execvp(argv[1], argv + 1);
    err(1, "cannot run the command");
}
