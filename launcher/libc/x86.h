/* Decodes as much of an x86-64 instruction as is needed to step over it, or to move it. */
#ifndef LAUNCHER_LIBC_X86_H
#define LAUNCHER_LIBC_X86_H

#include "base/compiler.h"

enum { X86_LONGEST = 15 };

struct instruction {
    uint8_t size;        /* This is 0 if the encoding is not one that we know. */
    uint8_t distance_at; /* Its 32-bit distance from rip to an operand is here, unless this is 0. */
    bool transfers;      /* It may go on somewhere other than the next instruction. */
    bool is_nop;
};

struct instruction x86_decode(const uint8_t *code);

#endif
