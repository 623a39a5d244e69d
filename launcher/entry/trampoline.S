#include "base/asm.h"
#include "launcher/libc/libc.h"
#include "launcher/thread/boundary.h"
#include "launcher/thread/registers.h"
#include <asm/errno.h>

#define UC_GREGS 40
#define UC_FPREGS 224
#define XSAVE_FEATURES 472
#define XSAVE_HEADER 512
#define VECTORS 256
#define SYS_CALL_SIZE 56
/* The trampoline's slot for the address of its XSAVE area, which is 0 if it has none. */
#define XSAVE_AREA (8 * (ENTRY_NUMBER + 1))
#define FRAME (RED_ZONE + 8 * (ENTRY_NUMBER + 2))

/* A system call preserves the red zone and the vector registers. Only libc and entry_gate lead here,
 * so the trampoline saves the SSE registers and those that libc_vectors names. */
FUNCTION(entry_trampoline)
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %rcx
    mov entry_room@gottpoff(%rip), %r11
    cmp %fs:ROOM_LOW(%r11), %rsp
    jb .Lno_room
    cmp %fs:ROOM_HIGH(%r11), %rsp
    ja .Lno_room
LABEL(entry_trampoline_native)
    mov %rsp, %r11
.Lon_stack:
    .cfi_register %rsp, %r11
    lea -FRAME(%rsp), %rsp
    .cfi_adjust_cfa_offset FRAME
    mov %r11, RSP(%rsp)
    .cfi_rel_offset %rsp, RSP
    mov %rcx, RIP(%rsp)
    .cfi_rel_offset %rip, RIP
    EACH_ARGUMENT PUT, 0, rsp
    EACH_PRESERVED PUT, 0, rsp
    mov %rax, 8*ENTRY_NUMBER(%rsp)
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
    /* entry_on_signal moves a thread that it finds from here on to entry_trampoline_finish. */
LABEL(entry_trampoline_outside)
    cmpl $0, %fs:(%rdx)
    jne entry_trampoline_finish
    EACH_ARGUMENT GET, 0, rsp
    mov RAX(%rsp), %rax
    mov RIP(%rsp), %rcx
    .cfi_remember_state
    mov RSP(%rsp), %rsp
LABEL(entry_trampoline_last)
    .cfi_def_cfa_offset 0
    .cfi_restore %rsp
    .cfi_register %rip, %rcx
    .cfi_restore %r12
    jmp *%rcx

    /* Without a side stack the call is left to trap, and the trap makes one. */
.Lno_room:
    mov %fs:ROOM_SIDE_TOP(%r11), %r11
    test %r11, %r11
    jz 2f
    xchg %r11, %rsp
    jmp .Lon_stack
2:  mov entry_outside@gottpoff(%rip), %r11
    sub $SYSCALL_SIZE, %rcx
    movb $1, %fs:(%r11)
LABEL(entry_trampoline_decline)
    jmp *%rcx
    .cfi_restore_state

    /* The handler takes the registers from our frame, and does not come back here. */
LABEL(entry_trampoline_finish)
    mov $ENTRY_FINISH, %eax
    syscall
LABEL(entry_trampoline_finished)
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

FUNCTION(entry_gate)
    mov entry_outside@gottpoff(%rip), %r11
    cmpb $0, %fs:(%r11)
    je 1f
    lea 2f(%rip), %rcx
    movb $0, %fs:(%r11)
    jmp entry_trampoline
1:  syscall
2:  ret
END(entry_gate)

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

FUNCTION(frame_return)
    mov %rdi, %rsp
    jmp sys_gate_sigreturn
END(frame_return)

FUNCTION(frame_enter)
    lea sys_gate_sigreturn(%rip), %rax
    mov %rax, -8(%rdx)
    lea -8(%rdx), %rsp
    jmp *%rcx
END(frame_enter)
