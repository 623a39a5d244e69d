/* Every assembly file includes this first. */
#ifndef BASE_ASM_H
#define BASE_ASM_H
// clang-format off

#define FUNCTION(name) .text; .p2align 4; .globl name; .hidden name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define LABEL(name) .globl name; .hidden name; name:

/* The stack is not executable. No note claims shadow stacks or branch protection: we have none. */
#ifdef __ASSEMBLER__
.section .note.GNU-stack, "", %progbits

/* On x86-64, this loads the number and first five arguments of the struct sys_call at rdi. */
.macro LOAD_CALL
    mov 0(%rdi), %rax
    mov 16(%rdi), %rsi
    mov 24(%rdi), %rdx
    mov 32(%rdi), %r10
    mov 40(%rdi), %r8
    mov 8(%rdi), %rdi
.endm
#endif

// clang-format on
#endif
