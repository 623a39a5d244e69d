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
#endif

// clang-format on
#endif
