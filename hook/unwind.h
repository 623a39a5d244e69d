/* This file walks the running stack by the objects' .eh_frame tables, which stripping leaves in
 * place. libc's backtrace cannot serve: it loads libgcc, and so calls malloc. Nothing here
 * allocates or locks. */
#ifndef HOOK_UNWIND_H
#define HOOK_UNWIND_H

#include "base/object.h"

struct function {
    uintptr_t start, size;
};

/* Finds the function that has `address` in it. */
bool unwind_function(const struct object *object, uintptr_t address, struct function *found);

struct frame {
    uintptr_t pc; /* an address inside the instruction that is under way */
    uintptr_t sp, fp;
};

/* This says where the caller's stack pointer is counted from, or why the caller cannot be found. */
enum rule_kind { RULE_UNKNOWN, RULE_OUTERMOST, RULE_FROM_SP, RULE_FROM_FP };

/* A rule says how to get from a frame to its caller's. */
struct rule {
    uint32_t kind : 2, offset : 29;
    uint32_t marked : 1;  /* free for the user of the rule */
    int16_t pc_at, fp_at; /* from the caller's stack pointer; 0 if the register is not saved */
};

struct rule unwind_rule(const struct object *object, uintptr_t pc);

/* Returns the frame of the function that this is written in. */
INLINE struct frame frame_here(void)
{
    /* Asking for the frame's address also puts the function's prologue ahead of this point. */
    struct frame frame = {.fp = (uintptr_t)__builtin_frame_address(0)};
#ifdef __x86_64__
    __asm__ volatile("lea 0(%%rip), %0; mov %%rsp, %1; nop"
                     : "=r"(frame.pc), "=r"(frame.sp), "+r"(frame.fp));
#else
    __asm__ volatile("adr %0, .; mov %1, sp" : "=r"(frame.pc), "=r"(frame.sp), "+r"(frame.fp));
#endif
    return frame;
}

/* Moves to the caller's frame. Returns false if there is none, or if it would lie beyond
 * `stack_top`. */
INLINE bool frame_step(struct frame *frame, struct rule rule, uintptr_t stack_top)
{
    uintptr_t sp = (rule.kind == RULE_FROM_FP ? frame->fp : frame->sp) + rule.offset;
    if (rule.kind < RULE_FROM_SP || sp <= frame->sp || sp > stack_top)
        return false;
    /* ARM64 may sign a return address in its top bits. */
    frame->pc = (*(const uintptr_t *)(sp + rule.pc_at) & UINTPTR_MAX >> 16) - 1;
    if (rule.fp_at)
        frame->fp = *(const uintptr_t *)(sp + rule.fp_at);
    frame->sp = sp;
    return true;
}

#endif
