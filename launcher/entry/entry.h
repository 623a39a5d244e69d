/* The ways into and out of the runtime, for the program's threads. trampoline.S has the assembly.
 *
 * A system call arrives by a trap (SIGSYS), or by the trampoline once its site has been rewritten.
 * Both hand over the registers as a gregset_t. */
#ifndef LAUNCHER_ENTRY_ENTRY_H
#define LAUNCHER_ENTRY_ENTRY_H

/* Numbers that no system call has. The first finishes a call of the trampoline's, which cannot run
 * a signal handler; the second just lets pending signals in. */
#define ENTRY_FINISH 0x3fff0001
#define ENTRY_ATTEND 0x3fff0002
/* The slot in which the trampoline's registers keep the number of the call. */
#define ENTRY_NUMBER 18

/* Like ERESTART, whatever the handler's flags. The kernel's ERESTARTNOINTR. */
#define ENTRY_RESTART_ALWAYS 513
/* The bytes below the stack pointer that the ABI lets a function use. */
#define RED_ZONE 128
#define SYSCALL_SIZE 2
/* Components of an XSAVE area: the upper halves of ymm0 to ymm15, and all that AVX-512 adds. */
#define XSAVE_AVX 0x04
#define XSAVE_AVX512 0xe0

#ifndef __ASSEMBLER__
#include "base/compiler.h"

#include <signal.h>
#include <ucontext.h>

/* Whether this is one of the program's threads, in its own code. Only there is it preempted, or
 * given a signal. */
extern INTERNAL THREAD_LOCAL bool entry_outside;
/* Set by a signal that came while it was not. Whoever sets entry_outside looks at this next. */
extern INTERNAL THREAD_LOCAL int entry_attention;

/* A stub clears entry_outside and jumps here, with rcx the address after the syscall instruction.
 */
void entry_trampoline(void);
/* Makes the trampoline's call. Returns the new entry_outside, which stays clear while the call
 * still has to be finished by ENTRY_FINISH. */
bool entry_call(greg_t *registers);

/* Runs the program's code next. */
void entry_go_outside(void);

/* Sets entry_outside to `outside` and resumes the context in a signal frame, but leaves the signal
 * mask and stack alone. If a signal comes first, it starts again at entry_leave. */
__attribute__((noreturn)) void frame_resume(ucontext_t *context, bool outside);
/* Goes back to the program, by way of its handlers. */
__attribute__((noreturn)) void entry_leave(ucontext_t *context);
/* Loads the general registers, and goes on at their RIP. */
__attribute__((noreturn)) void frame_jump(const greg_t *registers);
/* Calls handler(number, info, context) as the kernel would, on the frame that holds `context`. */
__attribute__((noreturn)) void frame_enter(int number, siginfo_t *info, ucontext_t *context,
                                           void (*handler)(int, siginfo_t *, void *));
long call_on_stack(long a, void *b, void *c, void *function, void *stack_top);
void trap_to_attend(void);

struct thread;
bool entry_on_alternate_stack(const struct thread *self, const char *sp);

/* The kernel's handler for every signal that we catch. */
void entry_signal(int number, siginfo_t *info, void *context);
/* It goes on here, having cleared entry_outside, which was `outside`. */
void entry_on_signal(int number, siginfo_t *info, void *context, bool outside);

#endif
#endif
