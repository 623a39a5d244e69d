/* dlopen searches the paths of the object that its return address is in. So the hook must jump to
 * it, and C cannot promise a jump. dlopen_enter, in hook/loader.c, returns where to jump. */
#include "base/asm.h"

    .text
    .p2align 4
    .globl dlopen
    .type dlopen, %function
dlopen:
    .cfi_startproc
#ifdef __x86_64__
    sub $24, %rsp
    .cfi_def_cfa_offset 32
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    call dlopen_enter
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_def_cfa_offset 8
    jmp *%rax
#else
    stp x0, x1, [sp, #-32]!
    .cfi_def_cfa_offset 32
    str x30, [sp, #16]
    .cfi_offset 30, -16
    bl dlopen_enter
    mov x16, x0
    ldr x30, [sp, #16]
    .cfi_restore 30
    ldp x0, x1, [sp], #32
    .cfi_def_cfa_offset 0
    br x16
#endif
END(dlopen)
