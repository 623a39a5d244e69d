/* Jumps into the program's code and onto other stacks. launcher/thread/boundary.h has the contracts. */
#include "base/asm.h"
#include "launcher/thread/registers.h"

FUNCTION(frame_jump)
    .cfi_undefined %rip
    mov RAX(%rdi), %rax
    mov RIP(%rdi), %rcx
    mov RSP(%rdi), %r11
    EACH_PRESERVED GET, 0, rdi
    EACH_ARGUMENT GET, 0, rdi
    mov %r11, %rsp
    jmp *%rcx
END(frame_jump)

FUNCTION(call_on_stack)
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    and $-16, %r8
    mov %r8, %rsp
    call *%rcx
    leave
    .cfi_def_cfa %rsp, 8
    ret
END(call_on_stack)

FUNCTION(call_at_site)
    mov %rsi, %r11
    mov 48(%rdi), %r9
    LOAD_CALL
    jmp *%r11
END(call_at_site)

FUNCTION(trap_with)
    mov %edi, %eax
    syscall
    ret
END(trap_with)
