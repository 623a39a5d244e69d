/* A context is a suspended flow of control. It holds what the ABI says that a call preserves.
 * coctx_swap.S has the code. */
#ifndef BASE_COCTX_H
#define BASE_COCTX_H

#ifdef __x86_64__
#define COCTX_FP_CONTROL 64
#define COCTX_RESULT 72
#else
#define COCTX_FP_CONTROL 168
#define COCTX_RESULT 176
#endif

#ifndef __ASSEMBLER__
#include "base/compiler.h"

struct coctx {
    char *sp;
    void (*ip)(void);
    void (*entry)(void *); /* This is rbx or x19. */
    void *arg;             /* This is rbp or x20. */
#ifdef __x86_64__
    uint64_t r12_to_r15[4];
    uint32_t mxcsr;
    uint16_t x87_control;
#else
    uint64_t x21_to_x29[9], d8_to_d15[8];
    uint64_t fpcr;
#endif
    int result __attribute__((aligned(8))); /* coctx_swap returns this in the context. */
    int error;                              /* This is the context's errno. */
};
static_assert(offsetof(struct coctx, result) == COCTX_RESULT, "coctx_swap.S knows the layout");

/* Saves the caller in `from` and continues `to`. Make it a tail call: it leaves by a jump, so the
 * processor mispredicts the return of every frame that is still open. */
int coctx_swap(struct coctx *from, const struct coctx *to);

/* Does the same, but leaves by a return. For deep callers: if `to` was suspended in the same chain
 * of calls, every return is predicted. */
int coctx_swap_balanced(struct coctx *from, const struct coctx *to);

/* Does what coctx_swap does, but calls between(to) once `from` has been saved: on the stack at
 * `sp`, or with NULL on the present one. */
int coctx_swap_via(struct coctx *from, struct coctx *to, void (*between)(struct coctx *), void *sp);

/* Continues the context `to`, and saves nothing. */
void coctx_jump(const struct coctx *to);

void coctx_start(void);

/* Gives the context the caller's floating-point control, as a new thread gets. */
INLINE void coctx_inherit(struct coctx *ctx)
{
#ifdef __x86_64__
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(ctx->mxcsr), "=m"(ctx->x87_control));
#else
    __asm__ volatile("mrs %0, fpcr" : "=r"(ctx->fpcr));
#endif
}

/* Makes the context call entry(arg), which must not return. Writes nothing to the stack. */
INLINE void coctx_prepare(struct coctx *ctx, void *sp, void (*entry)(void *), void *arg)
{
    ctx->sp = sp;
    ctx->ip = coctx_start;
    ctx->entry = entry;
    ctx->arg = arg;
    ctx->error = 0;
}

#endif
#endif
