#include "base/asm.h"

FUNCTION(probe_read)
    cmpb $0, (%rdi)
    cmpb $0, -1(%rdi, %rsi)
    mov $1, %eax
    ret
END(probe_read)

FUNCTION(probe_write)
    orb $0, (%rdi)
    orb $0, -1(%rdi, %rsi)
    mov $1, %eax
    ret
LABEL(probe_failed)
    xor %eax, %eax
    ret
END(probe_write)
