#include "base/asm.h"

.macro TOUCH_WITH op
    \op $0, (%rdi)
    \op $0, -1(%rdi, %rsi)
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
