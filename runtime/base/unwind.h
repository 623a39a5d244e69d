/* This file walks a stack by the objects' .eh_frame tables, which stripping leaves in place. libc's
 * backtrace cannot serve: it loads libgcc, and so calls malloc. Nothing here allocates or locks. */
#ifndef BASE_UNWIND_H
#define BASE_UNWIND_H

#include "base/coctx.h"
#include "base/object.h"

struct function {
    uintptr_t start, size;
};

/* Finds the function that has `address` in it. Here and below, `index` may be NULL. */
bool unwind_function(const struct unwind_index *index, uintptr_t address, struct function *found);

struct frame {
    uintptr_t pc; /* an address inside the instruction that is under way */
    uintptr_t sp, fp;
    uintptr_t bx; /* rbx, on x86-64 */
};

/* This says where the caller's stack pointer is counted from, or why the caller cannot be found. */
enum rule_kind { RULE_UNKNOWN, RULE_OUTERMOST, RULE_FROM_SP, RULE_FROM_FP };

/* A rule says how to get from a frame to its caller's. */
struct rule {
    uint32_t kind : 2, offset : 24;
    uint32_t marked : 1; /* free for the user of the rule */
    /* A register is saved so many words below the caller's stack pointer. 0 means not saved. */
    uint32_t bx_slot : 5;
    uint16_t pc_slot, fp_slot;
};

struct rule unwind_rule(const struct unwind_index *index, uintptr_t pc);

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

/* Returns the frame that a suspended context will go on in. */
INLINE struct frame frame_of_context(const struct coctx *ctx)
{
    struct frame frame = {.pc = (uintptr_t)ctx->ip - 1, .sp = (uintptr_t)ctx->sp};
#ifdef __x86_64__
    frame.fp = (uintptr_t)ctx->arg;
    frame.bx = (uintptr_t)ctx->entry;
#else
    frame.fp = ctx->x21_to_x29[8];
#endif
    return frame;
}

INLINE uintptr_t frame_caller_sp(const struct frame *frame, struct rule rule)
{
    return (rule.kind == RULE_FROM_FP ? frame->fp : frame->sp) + rule.offset;
}

/* Moves to the caller's frame. Returns false if there is none, or if it would lie beyond
 * `stack_top`. */
INLINE bool frame_step(struct frame *frame, struct rule rule, uintptr_t stack_top)
{
    uintptr_t sp = frame_caller_sp(frame, rule);
    if (rule.kind < RULE_FROM_SP || sp <= frame->sp || sp > stack_top)
        return false;
    const uintptr_t *words = (const uintptr_t *)sp;
    /* ARM64 may sign a return address in its top bits. */
    frame->pc = (words[-rule.pc_slot] & UINTPTR_MAX >> 16) - 1;
    if (rule.fp_slot)
        frame->fp = words[-rule.fp_slot];
    if (rule.bx_slot)
        frame->bx = words[-rule.bx_slot];
    frame->sp = sp;
    return true;
}

#endif
