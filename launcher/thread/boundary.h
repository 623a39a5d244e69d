/* The boundary between the program's code and the runtime, as each thread keeps track of it.
 * frame.S has the assembly. */
#ifndef LAUNCHER_THREAD_BOUNDARY_H
#define LAUNCHER_THREAD_BOUNDARY_H

/* No system call has these numbers. ENTRY_FINISH finishes a call of the trampoline's, which cannot
 * run a signal handler. ENTRY_ATTEND just lets pending signals in. ENTRY_BIND binds the caller. */
#define ENTRY_FINISH 0x3fff0001
#define ENTRY_ATTEND 0x3fff0002
#define ENTRY_BIND 0x3fff0003
/* The trampoline's registers keep the number of the call in this slot. */
#define ENTRY_NUMBER 18

/* This is like ERESTART, whatever the handler's flags: the kernel's ERESTARTNOINTR. */
#define ENTRY_RESTART_ALWAYS 513
/* The ABI lets a function use so many bytes below the stack pointer. */
#define RED_ZONE 128
#define SYSCALL_SIZE 2

/* These are the offsets in a struct entry_room. */
#define ROOM_LOW 0
#define ROOM_HIGH 8
#define ROOM_SIDE_TOP 16

#ifndef __ASSEMBLER__
#include "base/sys.h"

#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

/* This is set while one of the program's threads is in its own code. Only there is it given a
 * signal.
 */
extern INTERNAL THREAD_LOCAL bool entry_outside;
/* A signal that comes while entry_outside is clear sets this. Whoever sets entry_outside looks at
 * it next. */
extern INTERNAL THREAD_LOCAL int entry_attention;

/* The runtime works on the thread's own stack while the stack pointer is between `low` and `high`,
 * where there is room to spare. Otherwise it works on the thread's side stack, made on first use.
 */
extern INTERNAL THREAD_LOCAL struct entry_room {
    char *low, *high, *side_top;
} entry_room;

/* Our deepest calls fit in ENTRY_CALLS bytes. A side stack has ENTRY_DEPTH, which leaves room for
 * any processor's signal frame. */
enum { ENTRY_CALLS = 10 << 10, ENTRY_DEPTH = 32 << 10 };

/* Returns the room that the runtime needs in order to work on a thread's own stack. */
INLINE size_t entry_margin(void)
{
    return ENTRY_CALLS + sysconf(_SC_MINSIGSTKSZ);
}

INLINE bool entry_is_on_side_stack(const void *address)
{
    return entry_room.side_top &&
           (size_t)(entry_room.side_top - (const char *)address) <= ENTRY_DEPTH;
}

/* Loads the general registers, and goes on at their RIP. */
[[noreturn]] void frame_jump(const greg_t *registers);
long call_on_stack(long a, void *b, void *c, void *function, void *stack_top);
/* Makes a call by a syscall instruction elsewhere, which a return must follow. */
long call_at_site(const struct sys_call *call, const void *site);
/* Makes a system call with one of the numbers above. */
void trap_with(long number);

#endif
#endif
