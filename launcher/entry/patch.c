/* Two shapes of site are rewritten:
 *
 *   mov $N, %reg; (a few register instructions;) syscall      the mov becomes the jump
 *   syscall; cmp $-4096, %rax                                 both do
 *
 * The first leaves every other instruction in place, so it does not matter who jumps to them. */
#include "launcher/entry/patch.h"

#include "base/spinlock.h"
#include "base/sys.h"
#include "launcher/entry/entry.h"
#include "launcher/thread/carrier.h"

#include <elf.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <linux/membarrier.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    JUMP_SIZE = 5,
    MAX_BETWEEN = 12,
    COMPARE_SITE = 8,
    JUMP_REACH = 4096,
    PAGE = 4096,
    WRAPPER_SIZE = 64
};

struct stub {
    uint8_t code[48];
    char *start;    /* of the site */
    uint8_t copied; /* bytes of the site that come before its syscall instruction */
    uint8_t own;    /* where in `code` the stub's own syscall instruction is, if it has one */
} __attribute__((aligned(64)));

const void *patch_libc_syscall;

/* Part of this library, so that a 32-bit jump reaches it from libc. */
static struct stub stubs[512] __attribute__((aligned(PAGE)));
static size_t stub_count;
static char *text_begin, *text_end;
static bool allowed;
static spin_t lock;

static bool code_unlock(char *code, size_t size, int extra)
{
    char *page = (char *)((uintptr_t)code & -(uintptr_t)PAGE);
    return !sys(mprotect, page, code + size - page, PROT_READ | PROT_EXEC | extra);
}

bool code_write(char *code, const void *bytes, size_t size)
{
    if (!code_unlock(code, size, PROT_WRITE))
        return false;
    memcpy(code, bytes, size);
    code_unlock(code, size, 0);
    return true;
}

/* The trampoline saves only the SSE registers. */
static bool needs_avx(const char *notes, size_t size)
{
    const uint32_t *word = (const uint32_t *)notes;
    for (size_t i = 0; i + 2 < size / sizeof *word; i += 2)
        if (word[i] == GNU_PROPERTY_X86_ISA_1_NEEDED && word[i + 2] >= GNU_PROPERTY_X86_ISA_1_V3)
            return true;
    return false;
}

static int object_examine(struct dl_phdr_info *object, size_t size, void *in_libc)
{
    bool plain = true;
    (void)size;
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        char *begin = (char *)(object->dlpi_addr + part->p_vaddr);
        if (part->p_type == PT_LOAD && (size_t)((char *)in_libc - begin) < part->p_memsz) {
            text_begin = begin;
            text_end = begin + part->p_memsz;
        }
        if (part->p_type == PT_GNU_PROPERTY)
            plain = !needs_avx(begin, part->p_memsz);
    }
    allowed = text_begin && plain && labs(text_begin - (char *)stubs) < INT32_MAX / 2;
    return text_begin != NULL;
}

void patch_prepare(void)
{
    if (!text_begin)
        dl_iterate_phdr(object_examine, (void *)gnu_get_libc_version);
}

void patch_hold(void)
{
    spin_take(&lock);
}

void patch_release(void)
{
    spin_drop(&lock);
}

void patch_stop(void)
{
    spin_take(&lock);
    allowed = false;
    spin_drop(&lock);
}

bool patch_is_wrapper(greg_t address)
{
    return (char *)address >= text_begin && (char *)address < text_end &&
           (uintptr_t)address - (uintptr_t)patch_libc_syscall > WRAPPER_SIZE;
}

/* The length of an instruction that works on registers alone, or 0. */
static size_t simple_length(const uint8_t *code)
{
    if (code[0] == 0x66 && code[1] == 0x90)
        return 2; /* padding */
    size_t prefix = (*code & 0xf0) == 0x40;
    uint8_t opcode = code[prefix], operands = code[prefix + 1], mode = operands >> 6,
            base = operands & 7;
    if (opcode == 0x8d && operands >> 3 & 7 && base != 4 && (mode == 2 || (mode == 0 && base == 5)))
        return prefix + 6;
    if (mode != 3)
        return 0;
    return opcode == 0x81                     ? prefix + 6
           : opcode == 0x80 || opcode == 0x83 ? prefix + 3
           : opcode == 0x89 || opcode == 0x31 ? prefix + 2
                                              : 0;
}

/* Finds the `mov $number, %reg` that leads to the instruction. */
static char *load_find(char *instruction, long number)
{
    for (char *start = instruction - JUMP_SIZE; start >= instruction - JUMP_SIZE - MAX_BETWEEN;
         start--) {
        /* After a REX.B prefix these bytes would be the end of a longer instruction. */
        if ((*start & 0xf8) != 0xb8 || memcmp(start + 1, &number, 4) != 0 ||
            (start[-1] & 0xf1) == 0x41)
            continue;
        char *at = start + JUMP_SIZE;
        for (size_t length = 1; at < instruction && length; at += length)
            length = simple_length((uint8_t *)at);
        return at == instruction ? start : NULL;
    }
    return NULL;
}

/* Errs on the side of yes: it takes any bytes nearby that look like a jump for one. */
static bool is_jump_target(const char *target)
{
    const char *end = min_of(target + JUMP_REACH, text_end - 6);
    for (const char *at = max_of(target - JUMP_REACH, text_begin + 1); at < end; at++) {
        uint8_t opcode = *at;
        int32_t distance;
        memcpy(&distance, at + 1, sizeof distance);
        if ((opcode == 0xeb || (opcode & 0xf0) == 0x70) && at + 2 + (int8_t)at[1] == target)
            return true;
        if ((opcode == 0xe9 || ((opcode & 0xf0) == 0x80 && at[-1] == 0x0f)) &&
            at + 5 + distance == target)
            return true;
    }
    return false;
}

/* Code is put together in `copy`, for the address `stub`. */
struct assembly {
    struct stub copy;
    const struct stub *stub;
    size_t size;
};

static void emit(struct assembly *assembly, const void *bytes, size_t size)
{
    memcpy(assembly->copy.code + assembly->size, bytes, size);
    assembly->size += size;
}

static void emit_relative(struct assembly *assembly, const char *opcode, size_t size,
                          const void *target)
{
    emit(assembly, opcode, size);
    int32_t distance =
        (int32_t)((const uint8_t *)target - (assembly->stub->code + assembly->size + 4));
    emit(assembly, &distance, sizeof distance);
}

static void stub_assemble(struct assembly *assembly, char *start, char *instruction)
{
    enum { ENTER_SIZE = 7 + 7 + 5 };
    assembly->copy.start = start;
    assembly->copy.copied = instruction - start;
    for (char *at = start; at < instruction;) {
        size_t length = at == start ? JUMP_SIZE : simple_length((uint8_t *)at);
        int32_t distance;
        memcpy(&distance, at + length - 4, sizeof distance);
        if (length >= 6 && (uint8_t)at[length - 6] == 0x8d && (at[length - 5] & 0xc7) == 5)
            emit_relative(assembly, at, length - 4, at + length + distance);
        else
            emit(assembly, at, length);
        at += length;
    }
    bool own = start == instruction;
    emit_relative(assembly, "\x48\x8d\x0d", 3, instruction + 2); /* lea ..., %rcx */
    emit_relative(assembly, "\x4c\x8d\x1d", 3,                   /* lea ..., %r11 */
                  own ? (const char *)assembly->stub->code + ENTER_SIZE + 2 : instruction + 2);
    emit_relative(assembly, "\xe9", 1, (const void *)entry_trampoline);
    if (own) {
        assembly->copy.own = assembly->size;
        emit(assembly, instruction, COMPARE_SITE);
        emit_relative(assembly, "\xe9", 1, instruction + COMPARE_SITE);
    }
}

/* Another carrier may be running the site, so it spins on a jump to itself while the rest changes.
 */
static void jump_write(char *start, const struct stub *stub)
{
    uint8_t jump[JUMP_SIZE] = {0xe9};
    int32_t distance = (int32_t)((const char *)stub->code - (start + JUMP_SIZE));
    memcpy(jump + 1, &distance, sizeof distance);
    if (!code_unlock(start, JUMP_SIZE, PROT_WRITE))
        return;
    __asm__ volatile("movw $0xfeeb, (%0)" : : "r"(start) : "memory");
    if (carrier_count > 1) {
        sys(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
        sys(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
    }
    memcpy(start + 2, jump + 2, JUMP_SIZE - 2);
    __asm__ volatile("movw %w1, (%0)" : : "r"(start), "r"(jump[0] | jump[1] << 8) : "memory");
    code_unlock(start, JUMP_SIZE, 0);
}

static char *site_start(char *instruction, long number)
{
    /* Another carrier may have trapped there at the same time. */
    for (size_t i = 0; i < stub_count; i++)
        if (stubs[i].start + stubs[i].copied == instruction)
            return NULL;
    char *start = load_find(instruction, number);
    if (start)
        return start;
    const uint8_t *code = (const uint8_t *)instruction;
    bool compares = !memcmp(code, "\x0f\x05\x48\x3d", 4) && !memcmp(code + 5, "\xf0\xff\xff", 3);
    return compares && !is_jump_target(instruction + 2) ? instruction : NULL;
}

void patch_site(char *instruction, long number)
{
    /* The sites that keep trapping, so that each is examined once. */
    static char *refused[64];
    char **memo = &refused[(uintptr_t)instruction % 61];
    if (instruction < text_begin + PAGE || instruction >= text_end - COMPARE_SITE ||
        load_relaxed(memo) == instruction)
        return;
    spin_take(&lock);
    char *start = allowed && stub_count < count_of(stubs) ? site_start(instruction, number) : NULL;
    /* Two bytes change as one only within a cache line. */
    if (start && (carrier_count == 1 || (uintptr_t)start % 64 != 63)) {
        struct assembly assembly = {.stub = &stubs[stub_count]};
        stub_assemble(&assembly, start, instruction);
        allowed = code_write((char *)assembly.stub, &assembly.copy, sizeof assembly.copy);
        if (allowed)
            jump_write(start, &stubs[stub_count++]);
    }
    store_relaxed(memo, instruction);
    spin_drop(&lock);
}

static const struct stub *stub_at(greg_t address)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)stubs;
    return offset < sizeof stubs ? &stubs[offset / sizeof *stubs] : NULL;
}

greg_t patch_original_address(greg_t address)
{
    const struct stub *stub = stub_at(address);
    if (!stub)
        return address;
    size_t offset = (const uint8_t *)address - stub->code;
    if (stub->own && offset > stub->own)
        return (greg_t)stub->start + min_of(offset - stub->own, COMPARE_SITE);
    return (greg_t)stub->start + min_of(offset, stub->copied);
}

greg_t patch_real_address(greg_t address)
{
    const char *site = (const char *)address - 2;
    if (site < text_begin || site >= text_end - JUMP_SIZE)
        return address;
    /* A thread gets past a site only by way of patch_site, so this one is not half rewritten. */
    int32_t distance;
    memcpy(&distance, site + 1, sizeof distance);
    const struct stub *stub =
        (uint8_t)*site == 0xe9 ? stub_at((greg_t)site + JUMP_SIZE + distance) : NULL;
    return stub && stub->own && stub->start == site ? (greg_t)stub->code + stub->own + 2 : address;
}
