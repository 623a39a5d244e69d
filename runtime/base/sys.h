/* These make real system calls, which are never hooked or trapped and leave errno alone. Each
 * returns its result or -errno. */
#ifndef BASE_SYS_H
#define BASE_SYS_H

#include "base/compiler.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

struct sys_call {
    long number;
    long arg[6];
};

long sys_gate(long a, long b, long c, long d, long e, long f, long number);
/* If this is set, sys_gate jumps to it with its registers ready for the call. x86-64 only. */
extern INTERNAL void (*sys_detour)(void);

/* Makes the call unless *stop is set, which gives -ERESTART. A signal handler that sets *stop and
 * calls sys_interrupt closes the gap between the test and the call. */
long sys_gate_unless(const struct sys_call *call, const int *stop);
void sys_interrupt(void *signal_context);
/* sys_interrupt sets one of these bits, for use as `stop`. Only x86-64 tells them apart. */
enum { INTERRUPTED = 1, INTERRUPTED_IN_KERNEL = 2 };
extern INTERNAL THREAD_LOCAL int sys_interrupted;

/* Makes a clone or clone3 call whose child runs child(arg) on its new stack. x86-64 only. */
long sys_gate_clone(const struct sys_call *call, void (*child)(void *), void *arg);

#define SYS_SIX_(a, b, c, d, e, f, ...)                                                            \
    (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
/* sys(read, fd, buffer, size). A call without arguments takes a 0. */
#define sys(name, ...) sys_gate(SYS_SIX_(__VA_ARGS__, 0, 0, 0, 0, 0, 0), SYS_##name)
/* This is the same call as a value, to be made later or elsewhere. */
#define SYS_CALL(name, ...)                                                                        \
    ((struct sys_call){SYS_##name, {SYS_SIX_(__VA_ARGS__, 0, 0, 0, 0, 0, 0)}})

INLINE long sys_make(const struct sys_call *call)
{
    const long *arg = call->arg;
    return sys_gate(arg[0], arg[1], arg[2], arg[3], arg[4], arg[5], call->number);
}

INLINE bool sys_failed(long result)
{
    return (unsigned long)result > -4096UL;
}

/* In the kernel's signal set, bit n - 1 is signal n. */
typedef uint64_t signal_set;
#define SIGNAL_BIT(number) ((signal_set)1 << ((number) - 1))

/* Sets the kernel thread's real mask. `former` may be NULL. */
INLINE void mask_replace(signal_set mask, signal_set *former)
{
    sys(rt_sigprocmask, SIG_SETMASK, &mask, former, sizeof mask);
}

/* This is the kernel's struct sigaction. */
struct action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    signal_set mask;
};

#define action_has_handler(action) ((uintptr_t)(action)->handler > (uintptr_t)SIG_IGN)

INLINE long kernel_action(int number, const struct action *action, struct action *old)
{
    return sys(rt_sigaction, number, action, old, sizeof(signal_set));
}

/* On x86-64 a handler needs this flag, and this restorer. */
enum { ACTION_HAS_RESTORER = 0x04000000 };
INTERNAL void sys_gate_sigreturn(void);

/* Keeps transparent huge pages out of a mapping, which MAP_STACK does only from Linux 6.7 on. */
void sys_keep_sparse(void *memory, size_t size);
/* Returns zeroed memory that costs nothing until it is touched, or NULL. */
void *sys_map(size_t size);
/* Does the same, at a multiple of `size`, which is a power of two. */
void *sys_map_aligned(size_t size);
void sys_unmap(void *memory, size_t size);
size_t sys_page_size(void);

/* Returns the number after `label` near the start of a file in /proc, or -1. */
long sys_proc_field(const char *path, const char *label);

/* Turns a result into libc's convention. It finds errno anew, since the caller may have changed
 * thread. */
long sys_set_errno(long result);
INLINE long sys_to_libc(long result)
{
    return unlikely(sys_failed(result)) ? sys_set_errno(result) : result;
}

#endif
