#include "launcher/command/machine.h"

#include "base/linux.h"

#include <stddef.h>

#ifdef __x86_64__
#include <asm/hwcap2.h>
#include <cpuid.h>
#include <errno.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

/* Changes nothing: a kernel that knows the request rejects the selector's address with EFAULT. */
static bool has_dispatch(void)
{
    return prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0UL, 0UL, -1UL) == -1 &&
           errno == EFAULT;
}

static bool has_xsave(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSXSAVE);
}

struct machine machine_probe(bool filtered)
{
    return (struct machine){
        .x86_64 = true,
        .dispatch = filtered || has_dispatch(),
        .fsgsbase = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE,
        .xsave = has_xsave(),
    };
}
#else
struct machine machine_probe(bool filtered)
{
    (void)filtered;
    return (struct machine){.x86_64 = false};
}
#endif

const char *machine_obstacle(struct machine machine)
{
    if (!machine.x86_64)
        return "only x86-64 is supported";
    if (!machine.dispatch)
        return "the kernel lacks Syscall User Dispatch (Linux 5.11), or a sandbox forbids it";
    if (!machine.fsgsbase)
        return "the CPU lacks FSGSBASE, or the kernel has turned it off";
    if (!machine.xsave)
        return "the CPU lacks XSAVE, or the kernel has turned it off";
    return NULL;
}
