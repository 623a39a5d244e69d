/* What libc's ELF headers say about its code. Nothing changes after libc_examine. */
#ifndef LAUNCHER_LIBC_LIBC_H
#define LAUNCHER_LIBC_LIBC_H

/* These are components of an XSAVE area: the upper halves of ymm0 to ymm15, and all of AVX-512. */
#define XSAVE_AVX 0x04
#define XSAVE_AVX512 0xe0

#ifndef __ASSEMBLER__
#include "base/compiler.h"

/* Does nothing after the first time. */
void libc_examine(void);

/* Returns whether these bytes are part of libc's code. */
bool libc_has_code(const void *code, size_t size);

/* Returns the last function that begins at or before `code`, by the unwind table. Returns NULL if
 * the address is not libc's, or the table is not of the usual form. */
const uint8_t *libc_function_at(const void *code);

/* Returns the start of the function with this index in the unwind table, or NULL past the last. */
const uint8_t *libc_function(size_t index);

/* libc's compiled code may keep a value across a system call in these XSAVE components beyond SSE.
 * The trampoline saves them in an area of this size. */
extern INTERNAL uint32_t libc_vectors, libc_vectors_size;

#endif
#endif
