#include "base/asm.h"
#include "launcher/entry/entry.h"
#include <asm/errno.h>

/* Offsets in a gregset_t. */
#define R11 24
#define R12 32
#define RBX 88
#define RAX 104
#define RSP 120
#define RIP 128
#define EFLAGS 136
#define UC_GREGS 40
#define UC_FPREGS 224
#define XSAVE_FEATURES 472
#define XSAVE_HEADER 512
#define VECTORS 256
#define SYS_CALL_SIZE 56
/* The trampoline's slot for the address of its XSAVE area, which is 0 if it has none. */
#define XSAVE_AREA (8 * (ENTRY_NUMBER + 1))
#define FRAME (RED_ZONE + 8 * (ENTRY_NUMBER + 2))

/* The registers that carry a call's arguments, and those that C preserves. */
.macro EACH_ARGUMENT op, at, base
    \op r8, \at+0, \base
    \op r9, \at+8, \base
    \op r10, \at+16, \base
    \op rsi, \at+72, \base
    \op rdx, \at+96, \base
    \op rdi, \at+64, \base
.endm
.macro EACH_PRESERVED op, at, base
    \op r12, \at+32, \base
    \op r13, \at+40, \base
    \op r14, \at+48, \base
    \op r15, \at+56, \base
    \op rbp, \at+80, \base
    \op rbx, \at+RBX, \base
.endm
.macro PUT register, offset, base
    mov %\register, \offset(%\base)
.endm
.macro GET register, offset, base
    mov \offset(%\base), %\register
.endm

/* A system call preserves the red zone and the vector registers. Only sites in libc lead here, so
 * the trampoline saves the SSE registers and those that libc_vectors names. */
FUNCTION(entry_trampoline)
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %rcx
    lea -FRAME(%rsp), %rsp
    .cfi_adjust_cfa_offset FRAME
    mov %rcx, RIP(%rsp)
    .cfi_rel_offset %rip, RIP
    EACH_ARGUMENT PUT, 0, rsp
    EACH_PRESERVED PUT, 0, rsp
    mov %rax, 8*ENTRY_NUMBER(%rsp)
    lea FRAME(%rsp), %rax
    mov %rax, RSP(%rsp)
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    .cfi_rel_offset %rbx, RBX
    .cfi_rel_offset %r12, R12
    mov libc_vectors(%rip), %eax
    test %eax, %eax
    jnz .Lsave_wide
.Lsave_sse:
    sub $VECTORS + SYS_CALL_SIZE, %rsp
    and $-16, %rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\n, 16*\n(%rsp)
    .endr

    /* After a system call the processor may mispredict every return, so a call that needs nothing
     * more of us is made from here. ENOTSOCK says that we had the descriptor wrong. */
    mov %rbx, %rdi
    lea VECTORS(%rsp), %rsi
    call call_is_direct
    test %al, %al
    jz 5f
    lea VECTORS(%rsp), %rdi
    lea 4f(%rip), %r12
    jmp sys_gate_onward
4:  mov R12(%rbx), %r12
    mov %rax, RAX(%rbx)
    cmp $-ENOTSOCK, %rax
    setne %al
    jne 6f
5:  mov %rbx, %rdi
    call entry_call

6:  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps 16*\n(%rsp), %xmm\n
    .endr
    mov %eax, %edi
    mov libc_vectors(%rip), %eax
    test %eax, %eax
    jnz .Lrestore_wide
.Lreturn:
    .cfi_remember_state
    mov %rbx, %rsp
    .cfi_def_cfa_register %rsp
    mov RBX(%rsp), %rbx
    .cfi_restore %rbx
    mov entry_outside@gottpoff(%rip), %rcx
    mov entry_attention@gottpoff(%rip), %rdx
    mov %dil, %fs:(%rcx)
    cmpl $0, %fs:(%rdx)
    jne 3f
    EACH_ARGUMENT GET, 0, rsp
    mov RAX(%rsp), %rax
    mov RIP(%rsp), %rcx
    .cfi_remember_state
    lea FRAME(%rsp), %rsp
    .cfi_def_cfa_offset 0
    .cfi_register %rip, %rcx
    .cfi_restore %r12
    jmp *%rcx
    .cfi_restore_state

    /* The handler takes the registers from our frame, and does not come back here. */
3:  mov $ENTRY_FINISH, %eax
    syscall
    ud2
    .cfi_restore_state

    /* XSAVE is slow, and with AVX alone it is needed only if the upper half of a register is set. */
.Lsave_wide:
    movq $0, XSAVE_AREA(%rbx)
    cmp $XSAVE_AVX, %eax
    jne 7f
    sub $32, %rsp
    vmovups %ymm0, (%rsp)
    .irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vorps %ymm\n, %ymm0, %ymm0
    .endr
    vextractf128 $1, %ymm0, %xmm0
    vptest %xmm0, %xmm0
    vmovups (%rsp), %ymm0
    jz 8f
7:  mov libc_vectors_size(%rip), %ecx
    sub %rcx, %rsp
    and $-64, %rsp
    mov %rsp, XSAVE_AREA(%rbx)
    xor %edx, %edx
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    mov %rdx, XSAVE_HEADER+8*\n(%rsp)
    .endr
    xsave64 (%rsp)
8:  vzeroupper
    jmp .Lsave_sse

.Lrestore_wide:
    vzeroupper
    mov XSAVE_AREA(%rbx), %rcx
    test %rcx, %rcx
    jz .Lreturn
    xor %edx, %edx
    xrstor64 (%rcx)
    jmp .Lreturn
END(entry_trampoline)

/* The kernel stacks the frames of signals that come together, so a handler can be interrupted before
 * its first instruction. entry_on_signal finishes this one's work if it finds it so. */
FUNCTION(entry_signal)
    mov entry_outside@gottpoff(%rip), %rax
    movzbl %fs:(%rax), %ecx
    movb $0, %fs:(%rax)
LABEL(entry_signal_inside)
    jmp entry_on_signal
END(entry_signal)

FUNCTION(frame_resume)
    /* Stand where the handler began, so that an unwinder finds the signal frame. */
    lea -8(%rdi), %rsp
    mov UC_FPREGS(%rdi), %rcx
    mov XSAVE_FEATURES(%rcx), %eax
    mov XSAVE_FEATURES+4(%rcx), %edx
    xrstor64 (%rcx)
    mov %ss, %eax
    mov %cs, %ecx
    .irp word, %rax, UC_GREGS+RSP(%rdi), UC_GREGS+EFLAGS(%rdi), %rcx, UC_GREGS+RIP(%rdi)
    pushq \word
    .cfi_adjust_cfa_offset 8
    .endr
    mov entry_outside@gottpoff(%rip), %rcx
    mov entry_attention@gottpoff(%rip), %rdx
    mov %sil, %fs:(%rcx)
    /* entry_on_signal moves a thread that it finds from here on to frame_resume_again. */
LABEL(frame_resume_outside)
    cmpl $0, %fs:(%rdx)
    jne 1f
    mov UC_GREGS+RAX(%rdi), %rax
    mov UC_GREGS+RAX+8(%rdi), %rcx
    mov UC_GREGS+R11(%rdi), %r11
    EACH_PRESERVED GET, UC_GREGS, rdi
    EACH_ARGUMENT GET, UC_GREGS, rdi
    iretq
1:  movb $0, %fs:(%rcx)
LABEL(frame_resume_again)
    add $40, %rsp
    .cfi_adjust_cfa_offset -40
    lea 8(%rsp), %rdi
    jmp entry_leave
END(frame_resume)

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

FUNCTION(frame_enter)
    lea sys_gate_sigreturn(%rip), %rax
    mov %rax, -8(%rdx)
    lea -8(%rdx), %rsp
    jmp *%rcx
END(frame_enter)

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

FUNCTION(trap_to_attend)
    mov $ENTRY_ATTEND, %eax
    syscall
    ret
END(trap_to_attend)
