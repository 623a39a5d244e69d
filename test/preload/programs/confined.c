/* Usage: confined HOW COMMAND...
 * Runs a command under a restriction that it inherits, as a service manager would. */
#include "base/linux.h"
#include "test/preload/deny.h"

#include <err.h>
#include <errno.h>
#include <string.h>

static long confine(const char *how)
{
    if (strcmp(how, "no-dispatch") == 0)
        return deny_call(SYS_prctl, EINVAL, 0);
    if (strcmp(how, "harmless") == 0)
        return filter_call(SYS_acct, SECCOMP_RET_KILL_PROCESS, 0);
    if (strcmp(how, "kill-epoll") == 0)
        return filter_call(SYS_epoll_create1, SECCOMP_RET_KILL_PROCESS, 0);
    if (strcmp(how, "kill-prctl") == 0)
        return filter_call(SYS_prctl, SECCOMP_RET_KILL_PROCESS, 0);
    if (strcmp(how, "trap-membarrier") == 0)
        return filter_call(SYS_membarrier, SECCOMP_RET_TRAP, 0);
    if (strcmp(how, "deny-eventfd") == 0)
        return deny_call(SYS_eventfd2, EPERM, 0);
    if (strcmp(how, "mdwe") == 0)
        return prctl(PR_SET_MDWE, 1UL, 0UL, 0UL, 0UL);
    errx(2, "no such restriction");
}

int main(int argc, char **argv)
{
    if (argc > 2 && give_up_new_privileges() == 0 && confine(argv[1]) == 0)
        execvp(argv[2], argv + 2);
    err(1, "cannot run the command");
}
