#include "base/sys.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

extern INTERNAL const char sys_gate_test[], sys_gate_done[], sys_gate_refuse[];

THREAD_LOCAL int sys_interrupted;
__attribute__((used)) void (*sys_detour)(void);

NO_TSAN void sys_interrupt(void *signal_context)
{
    mcontext_t *registers = &((ucontext_t *)signal_context)->uc_mcontext;
#ifdef __x86_64__
    greg_t *next = &registers->gregs[REG_RIP];
    /* The syscall instruction leaves its return address in rcx. */
    bool begun = registers->gregs[REG_RCX] == (greg_t)sys_gate_done;
#else
    unsigned long long *next = &registers->pc;
    bool begun = true;
#endif
    sys_interrupted |= begun ? INTERRUPTED_IN_KERNEL : INTERRUPTED;
    /* With SA_RESTART, a call that the kernel means to restart is in this range too. */
    if ((const char *)*next >= sys_gate_test && (const char *)*next < sys_gate_done)
        *next = (long)sys_gate_refuse;
}

void sys_keep_sparse(void *memory, size_t size)
{
    /* It fails on a kernel that has no huge pages. */
    sys(madvise, memory, size, MADV_NOHUGEPAGE);
}

void *sys_map(size_t size)
{
    long memory = sys(mmap, NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (sys_failed(memory))
        return NULL;
    sys_keep_sparse((void *)memory, size);
    return (void *)memory;
}

void *sys_map_aligned(size_t size)
{
    char *memory = sys_map(2 * size);
    if (!memory)
        return NULL;
    /* Keeping the top half lets the next mapping adjoin this one, and the kernel merge them. */
    char *aligned = (char *)(((uintptr_t)memory + size) & ~(size - 1));
    sys_unmap(memory, aligned - memory);
    if (aligned != memory + size)
        sys_unmap(aligned + size, memory + size - aligned);
    return aligned;
}

void sys_unmap(void *memory, size_t size)
{
    /* Splitting a mapping fails at vm.max_map_count. */
    if (sys(munmap, memory, size))
        sys(madvise, memory, size, MADV_DONTNEED);
}

long sys_proc_field(const char *path, const char *label)
{
    char text[1024] = "";
    long fd = sys(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    sys(read, fd, text, sizeof text - 1);
    sys(close, fd);
    const char *at = strstr(text, label);
    long value = at ? 0 : -1;
    for (; at && *at && *at != '\n'; at++)
        if (*at >= '0' && *at <= '9')
            value = 10 * value + (*at - '0');
    return value;
}

size_t sys_page_size(void)
{
    return getpagesize();
}

NOINLINE long sys_set_errno(long result)
{
    compiler_fence();
    errno = result == -ERESTART ? EINTR : (int)-result;
    return -1;
}
