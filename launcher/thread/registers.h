/* Assembly for saving and loading a gregset_t. */
#ifndef LAUNCHER_THREAD_REGISTERS_H
#define LAUNCHER_THREAD_REGISTERS_H
// clang-format off

/* Offsets in a gregset_t. */
#define R11 24
#define R12 32
#define RBX 88
#define RAX 104
#define RSP 120
#define RIP 128
#define EFLAGS 136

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

// clang-format on
#endif
