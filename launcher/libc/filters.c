#include "launcher/libc/filters.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/syscall.h>

long filters_count(long (*call)(long, ...))
{
    static const char label[] = "\nSeccomp_filters:\t";
    long fd = call(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    /* The list of groups comes first, and can be of any length. A kernel that was built without
     * seccomp has no such line. */
    char text[2048];
    const char *next = label;
    long count = 0, size = 0;
    while (next && (size = call(SYS_read, fd, text, sizeof text)) > 0) {
        for (const char *at = text; next && at < text + size; at++) {
            if (*next)
                next = *at == *next ? next + 1 : label + (*at == '\n');
            else if (*at == '\n')
                next = NULL;
            else
                count = 10 * count + (*at - '0');
        }
    }
    call(SYS_close, fd);
    return size < 0 ? -1 : count;
}
