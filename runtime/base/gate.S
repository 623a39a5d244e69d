/* These are the only system call instructions of the runtime. The preload library exempts this
 * range from Syscall User Dispatch. base/sys.h has the contracts. */
#include "base/asm.h"
#include <asm/errno.h>
#include <asm/unistd.h>

#if defined(__x86_64__)

FUNCTION(sys_gate)
LABEL(sys_gate_begin)
    mov %rcx, %r10
    mov 8(%rsp), %rax
    mov sys_detour(%rip), %r11
    test %r11, %r11
    jnz 1f
    syscall
    ret
1:  jmp *%r11
END(sys_gate)

FUNCTION(sys_gate_unless)
    mov %rsi, %r11
    mov 48(%rdi), %r9
    LOAD_CALL
    xor %ecx, %ecx
LABEL(sys_gate_test)
    cmpl $0, (%r11)
    jne sys_gate_refuse
    syscall
LABEL(sys_gate_done)
    ret
LABEL(sys_gate_refuse)
    mov $-ERESTART, %rax
    ret
END(sys_gate_unless)

/* Assembly enters this by a jump. It makes the call at rdi and goes on at r12. */
FUNCTION(sys_gate_onward)
    .cfi_def_cfa_offset 0
    .cfi_register %rip, %r12
    mov 48(%rdi), %r9
    LOAD_CALL
    syscall
    jmp *%r12
END(sys_gate_onward)

FUNCTION(sys_gate_clone)
    push %rbx
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbx, -16
    mov %rsi, %rbx
    mov %rdx, %r9
    LOAD_CALL
    syscall
    test %rax, %rax
    jz 1f
    pop %rbx
    ret
1:  .cfi_undefined %rip
    xor %ebp, %ebp
    and $-16, %rsp
    mov %r9, %rdi
    call *%rbx
    ud2
END(sys_gate_clone)

/* Unwinders know a signal frame by these exact bytes, when they have no unwind table; gdb goes by
 * the name that libc gives them. */
    nop
LABEL(sys_gate_sigreturn)
    .type __restore_rt, %function
__restore_rt:
    movq $__NR_rt_sigreturn, %rax
    syscall
    ud2
    .size __restore_rt, . - __restore_rt
LABEL(sys_gate_end)

#elif defined(__aarch64__)

FUNCTION(sys_gate)
    mov x8, x6
    svc #0
    ret
END(sys_gate)

FUNCTION(sys_gate_unless)
    mov x9, x1
    ldr x8, [x0]
    ldp x4, x5, [x0, #40]
    ldp x2, x3, [x0, #24]
    ldp x0, x1, [x0, #8]
LABEL(sys_gate_test)
    ldr w10, [x9]
    cbnz w10, sys_gate_refuse
    svc #0
LABEL(sys_gate_done)
    ret
LABEL(sys_gate_refuse)
    mov x0, #-ERESTART
    ret
END(sys_gate_unless)

#else
#error "corun supports x86-64 and ARM64"
#endif
