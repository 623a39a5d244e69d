/* The switch. base/coctx.h has the contracts and the layout.
 *
 * Registers go into the context, not onto the stack, so a signal may arrive at any instruction:
 * the stack pointer is always that of a live stack with nothing of value below it. */
#include "base/asm.h"
#include "base/coctx.h"

#if defined(__x86_64__)

.macro SAVE
    stmxcsr COCTX_FP_CONTROL(%rdi)
    fnstcw COCTX_FP_CONTROL+4(%rdi)
    pop %rax
    .cfi_adjust_cfa_offset -8
    .cfi_register %rip, %rax
    mov %rsp, 0(%rdi)
    mov %rax, 8(%rdi)
    mov %rbx, 16(%rdi)
    mov %rbp, 24(%rdi)
    mov %r12, 32(%rdi)
    mov %r13, 40(%rdi)
    mov %r14, 48(%rdi)
    mov %r15, 56(%rdi)
    .cfi_undefined %rip
.endm

/* MXCSR is quicker to load than to compare, and the x87 word the other way round. */
.macro SWAP balanced
    SAVE
    movzwl COCTX_FP_CONTROL+4(%rdi), %eax
    cmp COCTX_FP_CONTROL+4(%rsi), %ax
    jne 2f
1:  LOAD %rsi, \balanced
2:  fldcw COCTX_FP_CONTROL+4(%rsi)
    jmp 1b
.endm

.macro LOAD to, balanced=0
    ldmxcsr COCTX_FP_CONTROL(\to)
    mov 0(\to), %rsp
    mov 16(\to), %rbx
    mov 24(\to), %rbp
    mov 32(\to), %r12
    mov 40(\to), %r13
    mov 48(\to), %r14
    mov 56(\to), %r15
    mov COCTX_RESULT(\to), %eax
    .if \balanced
    push 8(\to)
    ret
    .else
    jmp *8(\to)
    .endif
.endm

FUNCTION(coctx_swap)
    SWAP 0
END(coctx_swap)

FUNCTION(coctx_swap_balanced)
    SWAP 1
END(coctx_swap_balanced)

FUNCTION(coctx_swap_via)
    SAVE
    test %rcx, %rcx
    cmovnz %rcx, %rsp
    mov %rsi, %rbx
    mov %rsi, %rdi
    call *%rdx
    mov %rbx, %rdi
LABEL(coctx_jump)
    fldcw COCTX_FP_CONTROL+4(%rdi)
    LOAD %rdi
END(coctx_swap_via)

/* No return address and no frame pointer: backtraces end here. */
FUNCTION(coctx_start)
    .cfi_undefined %rip
    mov %rbp, %rdi
    xor %ebp, %ebp
    call *%rbx
    ud2
END(coctx_start)

#elif defined(__aarch64__)

.macro SAVE
    mov x9, sp
    mrs x10, fpcr
    stp x9, x30, [x0, #0]
    stp x19, x20, [x0, #16]
    stp x21, x22, [x0, #32]
    stp x23, x24, [x0, #48]
    stp x25, x26, [x0, #64]
    stp x27, x28, [x0, #80]
    str x29, [x0, #96]
    stp d8, d9, [x0, #104]
    stp d10, d11, [x0, #120]
    stp d12, d13, [x0, #136]
    stp d14, d15, [x0, #152]
    str x10, [x0, #COCTX_FP_CONTROL]
    .cfi_undefined x30
.endm

/* Writing FPCR can stall the pipeline, so it is written only to change it. Leaving by `ret` needs
 * no landing pad where the program enforces branch targets. */
.macro LOAD to
    ldr x9, [\to, #COCTX_FP_CONTROL]
    mrs x10, fpcr
    cmp x9, x10
    b.eq 1f
    msr fpcr, x9
1:  ldp x9, x30, [\to, #0]
    ldp x19, x20, [\to, #16]
    ldp x21, x22, [\to, #32]
    ldp x23, x24, [\to, #48]
    ldp x25, x26, [\to, #64]
    ldp x27, x28, [\to, #80]
    ldr x29, [\to, #96]
    ldp d8, d9, [\to, #104]
    ldp d10, d11, [\to, #120]
    ldp d12, d13, [\to, #136]
    ldp d14, d15, [\to, #152]
    mov sp, x9
    ldr w0, [\to, #COCTX_RESULT]
    ret
.endm

FUNCTION(coctx_swap)
LABEL(coctx_swap_balanced)
    SAVE
    LOAD x1
END(coctx_swap)

FUNCTION(coctx_swap_via)
    SAVE
    cbz x3, 1f
    mov sp, x3
1:  mov x19, x1
    mov x0, x1
    blr x2
    mov x0, x19
LABEL(coctx_jump)
    LOAD x0
END(coctx_swap_via)

FUNCTION(coctx_start)
    .cfi_undefined x30
    mov x0, x20
    mov x29, xzr
    blr x19
    brk #0
END(coctx_start)

#endif
