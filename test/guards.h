/* What the tests of stack guards share. */
#ifndef TEST_GUARDS_H
#define TEST_GUARDS_H

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ADVICE_GUARD_INSTALL = 102 };

/* From now on the process lacks MADV_GUARD_INSTALL, as before Linux 6.13. */
static inline bool refuse_guard_advice(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ADVICE_GUARD_INSTALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

/* Whether the eight bytes at `address` fault. Given no valid `how`, the call reads them and fails.
 */
static inline bool faults(const void *address)
{
    return syscall(SYS_rt_sigprocmask, -1, address, NULL, 8) && errno == EFAULT;
}

/* Whether the process can make 10,000 more mappings, and fork. */
static inline bool has_mappings_to_spare(void)
{
    enum { PAGES = 10000 };
    size_t page = getpagesize();
    char *area = mmap(NULL, PAGES * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool made = area != MAP_FAILED;
    for (size_t i = 0; made && i < PAGES; i += 2)
        made = !mprotect(area + i * page, page, PROT_READ);
    munmap(area, PAGES * page);
    pid_t child = fork();
    if (!child)
        _exit(0);
    int status = -1;
    return waitpid(child, &status, 0) == child && !status && made;
}

/* Whether the mapping that holds `address` is closed to transparent huge pages. */
static inline bool refuses_huge_pages(const void *address)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    bool inside = false, refuses = false;
    for (char line[512], *rest; maps && fgets(line, sizeof line, maps);) {
        size_t low = strtoul(line, &rest, 16);
        if (*rest == '-')
            inside = low <= (size_t)address && (size_t)address < strtoul(rest + 1, NULL, 16);
        else if (inside && strncmp(line, "VmFlags:", 8) == 0)
            refuses = strstr(line, " nh");
    }
    return maps && !fclose(maps) && refuses;
}

#endif
