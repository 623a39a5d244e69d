#include "launcher/libc/libc.h"

#include "base/object.h"

#include <cpuid.h>
#include <elf.h>

uint32_t libc_vectors, libc_vectors_size;

static uintptr_t text_begin, text_end;
static const struct unwind_index *functions;

/* Returns the levels of the x86-64 psABI that an object needs, or 0 if its note does not say. */
static uint32_t levels_needed(const Elf64_Nhdr *note)
{
    const uint32_t *property = (const uint32_t *)((const char *)(note + 1) + sizeof "GNU");
    const uint32_t *end = property + note->n_descsz / sizeof *property;
    for (; property < end; property += 2 + round_up(property[1], 8) / sizeof *property)
        if (property[0] == GNU_PROPERTY_X86_ISA_1_NEEDED)
            return property[2];
    return 0;
}

static void vectors_choose(uint32_t levels)
{
    uint32_t enabled;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "edx");
    /* Code for a processor that has AVX and not AVX2 counts as level 2. */
    libc_vectors =
        enabled & (!levels || levels >= GNU_PROPERTY_X86_ISA_1_V4 ? XSAVE_AVX | XSAVE_AVX512
                   : levels >= GNU_PROPERTY_X86_ISA_1_V2          ? XSAVE_AVX
                                                                  : 0);
    for (uint32_t left = libc_vectors; left; left &= left - 1) {
        unsigned size, offset, flags, unused;
        __cpuid_count(0xd, __builtin_ctz(left), size, offset, flags, unused);
        libc_vectors_size = max_of(libc_vectors_size, offset + size);
    }
}

void libc_examine(void)
{
    if (text_begin)
        return;
    struct object libc = object_libc();
    const Elf64_Nhdr *note = object_segment(&libc, PT_GNU_PROPERTY);
    for (const Elf64_Phdr *part = libc.segments; part < libc.segments + libc.segment_count;
         part++) {
        if (part->p_type == PT_LOAD && part->p_flags & PF_X) {
            text_begin = libc.base + part->p_vaddr;
            text_end = text_begin + part->p_memsz;
        }
    }
    functions = object_unwind_index(&libc);
    vectors_choose(note ? levels_needed(note) : 0);
}

bool libc_has_code(const void *code, size_t size)
{
    return (uintptr_t)code >= text_begin && (uintptr_t)code <= text_end &&
           size <= text_end - (uintptr_t)code;
}

const uint8_t *libc_function(size_t index)
{
    return functions && index < functions->count
               ? (const uint8_t *)functions + functions->entries[index].start
               : NULL;
}

const uint8_t *libc_function_at(const void *code)
{
    size_t rank = libc_has_code(code, 1) ? unwind_index_rank(functions, (uintptr_t)code) : 0;
    return rank ? libc_function(rank - 1) : NULL;
}
