/* Rewriting libc's code. A trap costs a microsecond or two, so after its first few a system call
 * site jumps to a stub that enters the trampoline. Where that is forbidden, the trap still serves.
 */
#ifndef LAUNCHER_LIBC_PATCH_H
#define LAUNCHER_LIBC_PATCH_H

#include "base/spinlock.h"

#include <ucontext.h>

/* Replaces `size` bytes of code that nobody is running. Returns false if that is forbidden. */
bool code_write(char *code, const void *bytes, size_t size);

/* Rewritten sites will jump to `entry`. The process must still have one kernel thread. */
void patch_prepare(void (*entry)(void));

/* Puts every site back as it was, and then rewrites for good those whose number may be wanted, to
 * jump to `entry` on any kernel thread. Nobody may be running libc's code. */
void patch_keep_only(bool (*is_wanted)(long number), void (*entry)(void));

/* fork holds this, since its child must not find a site half rewritten. */
extern INTERNAL spin_t patch_lock;

/* Rewrites the site of this syscall instruction, if it is libc's and has trapped a few times. */
void patch_after_trap(const uint8_t *site);

/* This is libc's own syscall(). The plain symbol may be another library's wrapper, or the program's
 * PLT. */
extern INTERNAL const void *patch_libc_syscall;
/* Returns whether the call comes from one of libc's own wrappers, other than syscall(). */
bool patch_is_wrapper(greg_t address);

/* Returns whether `address` is in the function that the stubs jump to. */
bool patch_is_in_trampoline(uintptr_t address);

/* Unwinders and handlers must see only libc's own addresses: glibc decides by one whether a call
 * can still be cancelled. For a thread on its way through a stub, this returns where it would be in
 * the original code. It can go on from there. */
greg_t patch_original_address(greg_t address);
/* A thread that stood just before a site when patch_keep_only rewrote it would pass the stub by.
 * This returns the same place in the stub, or else `address`. */
greg_t patch_kept_address(greg_t address);

#endif
