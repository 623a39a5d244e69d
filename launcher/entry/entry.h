/* The ways into and out of the runtime, for the program's threads. trampoline.S has the assembly.
 *
 * A system call arrives by a trap (SIGSYS), or by the trampoline once its site has been rewritten.
 * Both hand over the registers as a gregset_t. */
#ifndef LAUNCHER_ENTRY_ENTRY_H
#define LAUNCHER_ENTRY_ENTRY_H

#include "launcher/thread/boundary.h"

/* A stub clears entry_outside and jumps here, with rcx the address after the syscall instruction.
 */
void entry_trampoline(void);
/* This is the stub of libcorun's system calls: see core/threads_library.h. */
void entry_gate(void);
/* The stubs of a dissolved process jump here instead. */
void entry_trampoline_native(void);
/* Makes the trampoline's call. Returns the new entry_outside, which stays clear while the call
 * still has to be finished by ENTRY_FINISH. */
bool entry_call(greg_t *registers);

/* Sets entry_outside to `outside` and resumes the context in a signal frame, but leaves the signal
 * mask and stack alone. If a signal comes first, it starts again at entry_leave. */
[[noreturn]] void frame_resume(ucontext_t *context, bool outside);
/* Resumes the context in a signal frame as a handler's return would, with its mask and stack. */
[[noreturn]] void frame_return(ucontext_t *context);
/* Goes back to the program, by way of its handlers. */
[[noreturn]] void entry_leave(ucontext_t *context);
/* Calls handler(number, info, context) as the kernel would, on the frame that holds `context`. */
[[noreturn]] void frame_enter(int number, siginfo_t *info, ucontext_t *context,
                              void (*handler)(int, siginfo_t *, void *));

/* This is the kernel's handler for every signal that we catch. It runs on the carrier's signal
 * stack, so that the kernel writes nothing on the program's. */
void entry_signal(int number, siginfo_t *info, void *context);
/* It goes on here, having cleared entry_outside, which was `outside`. */
void entry_on_signal(int number, siginfo_t *info, void *context, bool outside);

#endif
