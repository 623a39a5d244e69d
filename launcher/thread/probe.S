#include "base/asm.h"

#define PAGE 4096

/* Touches the first byte of the range in each of its pages. */
.macro TOUCH_WITH op
    add %rdi, %rsi
    jc probe_failed
    jmp 2f
1:  \op $0, (%rdi)
    or $PAGE - 1, %rdi
    inc %rdi
2:  cmp %rsi, %rdi
    jb 1b
    mov $1, %eax
    ret
.endm

FUNCTION(probe_read)
    TOUCH_WITH cmpb
END(probe_read)

FUNCTION(probe_write)
    TOUCH_WITH orb
LABEL(probe_failed)
    xor %eax, %eax
    ret
END(probe_write)
