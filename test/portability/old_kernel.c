/* Usage: old-kernel PROGRAM [ARGUMENT...]
 * Runs a program, and all that it starts, as if on Linux 5.11 built without membarrier. */
#include "base/linux.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { NEWEST_CALL = SYS_epoll_pwait2, NEWEST_ADVICE = 21 /* MADV_PAGEOUT */ };

/* Of an argument this loads the low half, on a little-endian machine. */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(test, value, skip) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skip)
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))

#define REFUSE_CALL(test, number) LOAD(nr), UNLESS(test, number, 1), FAIL(ENOSYS)
#define REFUSE_ARGUMENT(call, index, test, value, error)                                           \
    LOAD(nr), UNLESS(BPF_JEQ, SYS_##call, 3), LOAD(args[index]), UNLESS(test, value, 1), FAIL(error)

static struct sock_filter rules[] = {
    REFUSE_CALL(BPF_JGT, NEWEST_CALL),
    REFUSE_CALL(BPF_JEQ, SYS_membarrier),
    REFUSE_ARGUMENT(madvise, 2, BPF_JGT, NEWEST_ADVICE, EINVAL),
    /* A filter cannot tell a pipe from a file, so files refuse too, as some file systems do. */
    REFUSE_ARGUMENT(preadv2, 5, BPF_JSET, RWF_NOWAIT, EOPNOTSUPP),
    REFUSE_ARGUMENT(pwritev2, 5, BPF_JSET, RWF_NOWAIT, EOPNOTSUPP),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

int main(int count, char **arguments)
{
    if (count < 2) {
        fputs("usage: old-kernel PROGRAM [ARGUMENT...]\n", stderr);
        return 2;
    }
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
        perror("old-kernel: seccomp");
        return 1;
    }
    execvp(arguments[1], arguments + 1);
    perror(arguments[1]);
    return 127;
}
