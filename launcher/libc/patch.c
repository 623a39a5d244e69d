/* A site is rewritten by replacing one whole instruction that leads up to its `syscall`. That now
 * jumps to a stub, which runs copies of it and of those after it, and enters the trampoline. The
 * jump takes five bytes, so a shorter instruction gets there by way of nops nearby.
 *
 * Every other instruction stays where it was, the `syscall` too. So it does not matter who jumps to
 * one, or which of them another thread is about to run. Such a thread traps, as before. */
#include "launcher/libc/patch.h"

#include "base/spinlock.h"
#include "base/sys.h"
#include "base/unwind.h"
#include "launcher/libc/libc.h"
#include "launcher/libc/x86.h"
#include "launcher/thread/thread.h"

#include <linux/membarrier.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    JUMP = 0xe9,
    JUMP_SIZE = 5,
    SHORT_JUMP = 0xeb,
    SHORT_JUMP_SIZE = 2,
    NOP = 0x90,
    CACHE_LINE = 64,
    PAGE = 4096,
    MAX_COPIED = 64,  /* The answer of starts_before has this many bits. */
    MAX_NOPS = 4,     /* With more on the way to one stub, a route could use one twice. */
    MAX_SITES = 1024, /* glibc has about 500. */
    MAX_LIBC_SIZE = 1 << 26,
    TRAPS_BEFORE_PATCH = 4, /* A rewrite costs as much as many traps. */
};

struct stub {
    uint8_t code[MAX_COPIED + 36];
    const uint8_t *start; /* The stub replaces this instruction. */
    uint8_t copied;       /* So many bytes lie between it and the `syscall`. */
    uint8_t replaced[X86_LONGEST], replaced_size; /* These were its bytes. */
    uint8_t inside; /* At this offset in `code`, entry_outside has been cleared. */
} __attribute__((aligned(CACHE_LINE)));

const void *patch_libc_syscall;

/* patch_lock guards every change to these, and to libc's code. The stubs are part of this library,
 * so that a 32-bit jump reaches them from libc. */
static struct stub stubs[MAX_SITES] __attribute__((aligned(PAGE)));
static size_t stub_count;
/* This is a hash set of the sites that have been examined, since some of them keep trapping. */
static const uint8_t *examined[MAX_SITES];
static size_t examined_count;
static bool stopped;
/* Stubs jump here. With `for_all`, they do so even while entry_outside is clear. */
static void (*trampoline)(void);
static bool for_all;
spin_t patch_lock;

/* == Writing code == */

static bool code_unlock(const void *code, size_t size, int extra)
{
    uintptr_t page = (uintptr_t)code & -(uintptr_t)PAGE;
    return !sys(mprotect, page, (uintptr_t)code + size - page, PROT_READ | PROT_EXEC | extra);
}

bool code_write(char *code, const void *bytes, size_t size)
{
    if (!code_unlock(code, size, PROT_WRITE))
        return false;
    memcpy(code, bytes, size);
    code_unlock(code, size, 0);
    return true;
}

/* Two bytes change as one only within a cache line. */
static bool is_replaceable(const uint8_t *code, size_t size, size_t needed)
{
    return size >= needed && (uintptr_t)code % CACHE_LINE != CACHE_LINE - 1;
}

static void head_store(const uint8_t *code, uint8_t first, uint8_t second)
{
    __asm__ volatile("movw %w1, (%0)" : : "r"(code), "r"(first | second << 8) : "memory");
}

/* Makes every other processor forget the instructions that it has fetched. */
static void processors_sync(void)
{
    sys(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
}

/* Replaces an instruction that other kernel threads may be running. They spin on a jump to itself
 * while the rest of it changes. */
static bool instruction_replace(const uint8_t *code, const uint8_t *bytes, size_t size)
{
    if (!code_unlock(code, size, PROT_WRITE))
        return false;
    head_store(code, SHORT_JUMP, (uint8_t)-SHORT_JUMP_SIZE);
    processors_sync();
    memcpy((uint8_t *)code + 2, bytes + 2, size - 2);
    processors_sync();
    head_store(code, bytes[0], bytes[1]);
    code_unlock(code, size, 0);
    return true;
}

/* The code is put together in `bytes`, and will run at `address`. */
struct assembly {
    const uint8_t *address;
    uint8_t *bytes;
    size_t size;
};

static void emit(struct assembly *assembly, const void *bytes, size_t size)
{
    memcpy(assembly->bytes + assembly->size, bytes, size);
    assembly->size += size;
}

/* Emits an instruction that ends with the 32-bit distance to `target`. */
static void emit_relative(struct assembly *assembly, const char *opcode, const void *target)
{
    emit(assembly, opcode, strlen(opcode));
    int32_t distance =
        (int32_t)((intptr_t)target - (intptr_t)(assembly->address + assembly->size + 4));
    emit(assembly, &distance, sizeof distance);
}

static void emit_short_jump(struct assembly *assembly, const uint8_t *target)
{
    const uint8_t *next = assembly->address + assembly->size + SHORT_JUMP_SIZE;
    emit(assembly, (uint8_t[]){SHORT_JUMP, (uint8_t)(target - next)}, SHORT_JUMP_SIZE);
}

/* Emits an instruction whose operands are 0 and the thread's entry_outside. */
static void emit_on_outside(struct assembly *assembly, const char *opcode)
{
    int32_t offset = (int32_t)tls_offset(&entry_outside);
    emit(assembly, opcode, strlen(opcode));
    emit(assembly, &offset, sizeof offset);
    emit(assembly, "", 1);
}

static void emit_copy(struct assembly *assembly, const uint8_t *code)
{
    struct instruction original = x86_decode(code);
    size_t at = assembly->size;
    emit(assembly, code, original.size);
    if (original.distance_at) {
        int32_t distance;
        memcpy(&distance, code + original.distance_at, sizeof distance);
        distance += (int32_t)((intptr_t)code - (intptr_t)(assembly->address + at));
        memcpy(assembly->bytes + at + original.distance_at, &distance, sizeof distance);
    }
}

/* Returns NULL if code may not be written. */
static const struct stub *stub_make(const uint8_t *start, const uint8_t *site)
{
    struct stub *stub = &stubs[stub_count++], made = {.start = start, .copied = site - start};
    struct assembly assembly = {stub->code, made.code, 0};
    made.replaced_size = x86_decode(start).size;
    memcpy(made.replaced, start, made.replaced_size);
    while (assembly.size < made.copied)
        emit_copy(&assembly, start + assembly.size);
    /* Our own code, and a kernel thread that is not ours, make the real call. */
    if (!for_all) {
        emit_on_outside(&assembly, "\x64\x80\x3c\x25"); /* cmpb */
        emit_relative(&assembly, "\x0f\x84", site);     /* je */
    }
    emit_relative(&assembly, "\x48\x8d\x0d", site + SYSCALL_SIZE); /* lea ..., %rcx */
    emit_on_outside(&assembly, "\x64\xc6\x04\x25");                /* movb */
    made.inside = assembly.size;
    emit_relative(&assembly, "\xe9", (const void *)trampoline); /* jmp */
    return code_write((char *)stub, &made, sizeof made) ? stub : NULL;
}

/* Makes the instruction at `code` lead to `target`. A nop that only lends its room keeps its own
 * meaning, by a jump over itself. What is left of the instruction must still decode. */
static bool jump_write(const uint8_t *code, bool lends, const uint8_t *target)
{
    uint8_t bytes[X86_LONGEST];
    size_t size = x86_decode(code).size;
    struct assembly assembly = {code, memset(bytes, NOP, sizeof bytes), 0};
    if (lends)
        emit_short_jump(&assembly, code + size);
    if (size - assembly.size >= JUMP_SIZE)
        emit_relative(&assembly, "\xe9", target);
    else
        emit_short_jump(&assembly, target);
    return instruction_replace(code, bytes, size);
}

/* == Choosing what to replace == */

/* Returns 0 where the code ends or is not understood. */
static size_t size_at(const uint8_t *code)
{
    return libc_has_code(code, 2 * (size_t)X86_LONGEST) ? x86_decode(code).size : 0;
}

/* Finds a way for a short jump at `from` to lead to a stub. Each nop on the way is to hold a jump
 * over itself, and behind that the next jump. Stores at most `limit` nops, and returns how many. */
// NOLINTNEXTLINE(misc-no-recursion)
static int route_find(const uint8_t *from, const uint8_t **nops, int limit)
{
    for (int relays = 0; relays <= (limit > 1); relays++) {
        const uint8_t *at = libc_function_at(from + INT8_MIN);
        size_t needed = SHORT_JUMP_SIZE + (relays ? SHORT_JUMP_SIZE : JUMP_SIZE);
        for (size_t size; at && at <= from + INT8_MAX && (size = size_at(at)); at += size) {
            if (at < from + INT8_MIN || at + SHORT_JUMP_SIZE == from || !x86_decode(at).is_nop ||
                !is_replaceable(at, size, needed))
                continue;
            int rest = relays ? route_find(at + SHORT_JUMP_SIZE, nops + 1, limit - 1) : 0;
            nops[0] = at;
            if (rest || !relays)
                return 1 + rest;
        }
    }
    return 0;
}

/* Decodes the site's function from its start. Returns the instructions that run straight into the
 * site, as a set in which bit n stands for the one that begins n + 1 bytes before it. */
static uint64_t starts_before(const uint8_t *site)
{
    uint64_t starts = 0;
    const uint8_t *at = libc_function_at(site);
    for (size_t size; at && at < site && (size = size_at(at)); at += size)
        starts = x86_decode(at).transfers ? 0 : starts << size | 1ULL << (size - 1);
    return at == site ? starts : 0;
}

/* Returns false if code may not be written. The nearer to the site an instruction is, the fewer of
 * the paths to the site pass it by. */
static bool site_rewrite(const uint8_t *site)
{
    for (uint64_t starts = starts_before(site); starts; starts &= starts - 1) {
        const uint8_t *start = site - 1 - __builtin_ctzl(starts);
        struct instruction replaced = x86_decode(start);
        const uint8_t *nops[MAX_NOPS];
        int count = 0;
        if (replaced.is_nop || !is_replaceable(start, replaced.size, SHORT_JUMP_SIZE) ||
            (replaced.size < JUMP_SIZE && !(count = route_find(start, nops, MAX_NOPS))))
            continue;
        const uint8_t *target = (const uint8_t *)stub_make(start, site);
        while (target && count--)
            target = jump_write(nops[count], true, target) ? nops[count] + SHORT_JUMP_SIZE : NULL;
        return target && jump_write(start, false, target);
    }
    return true;
}

/* Returns the site's slot in `examined`, or the free one for it. One slot always stays free. */
static const uint8_t **slot_of(const uint8_t *site)
{
    size_t index = (uintptr_t)site;
    for (const uint8_t *held; (held = load_relaxed(&examined[index % MAX_SITES])) && held != site;)
        index++;
    return &examined[index % MAX_SITES];
}

static void patch_site(const uint8_t *site)
{
    if (!libc_has_code(site, SYSCALL_SIZE) || load_relaxed(&stopped) || load_relaxed(slot_of(site)))
        return;
    spin_take(&patch_lock);
    const uint8_t **slot = slot_of(site);
    if (!stopped && !*slot) {
        store_relaxed(slot, site);
        bool in_reach = labs((intptr_t)site - (intptr_t)stubs) < INT32_MAX - MAX_LIBC_SIZE;
        store_relaxed(&stopped, !in_reach || !site_rewrite(site) ||
                                    ++examined_count == MAX_SITES - 1 || stub_count == MAX_SITES);
    }
    spin_drop(&patch_lock);
}

void patch_after_trap(const uint8_t *site)
{
    /* The counts are only a hint, so they have no lock, and sites may share one. */
    static uint8_t traps[MAX_SITES];
    uint8_t *count = &traps[(uintptr_t)site % MAX_SITES], seen = load_relaxed(count);
    if (seen + 1 < TRAPS_BEFORE_PATCH)
        store_relaxed(count, seen + 1);
    else
        patch_site(site);
}

/* Rewrites every site of a function that is syscall(), or that loads a wanted number. */
static void function_patch(const uint8_t *begin, const uint8_t *end, bool (*is_wanted)(long))
{
    enum { MOVE_TO_REGISTER = 0xb8, MOVE_SIZE = 5 };
    bool wanted = begin == patch_libc_syscall;
    if (!libc_has_code(begin, end - begin) || !memmem(begin, end - begin, "\x0f\x05", SYSCALL_SIZE))
        return;
    for (int pass = 0; pass < 2; pass++) {
        size_t size;
        for (const uint8_t *at = begin; at < end && (size = size_at(at)); at += size) {
            const uint8_t *move = at + size - MOVE_SIZE;
            uint32_t number = 0;
            if ((size == MOVE_SIZE || size == MOVE_SIZE + 1) && (*move & ~7) == MOVE_TO_REGISTER) {
                memcpy(&number, move + 1, sizeof number);
                wanted |= is_wanted(number);
            }
            if (pass && wanted && !memcmp(at, "\x0f\x05", SYSCALL_SIZE))
                patch_site(at);
        }
    }
}

static size_t first_kept = MAX_SITES;

greg_t patch_kept_address(greg_t address)
{
    for (size_t i = first_kept; i < stub_count; i++) {
        uintptr_t offset = address - (uintptr_t)stubs[i].start;
        if (offset && offset <= stubs[i].copied)
            return (greg_t)(stubs[i].code + offset);
    }
    return address;
}

void patch_keep_only(bool (*is_wanted)(long number), void (*entry)(void))
{
    for (size_t i = stub_count; i--;)
        code_write((char *)stubs[i].start, stubs[i].replaced, stubs[i].replaced_size);
    memset(examined, 0, sizeof examined);
    examined_count = 0;
    trampoline = entry;
    for_all = true;
    first_kept = stub_count;
    for (size_t i = 0; libc_function(i + 1); i++)
        function_patch(libc_function(i), libc_function(i + 1), is_wanted);
    stopped = true;
}

void patch_prepare(void (*entry)(void))
{
    trampoline = entry;
    libc_examine();
    /* This is quick only while the process has one kernel thread. */
    if (!stopped)
        sys(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
}

bool patch_is_in_trampoline(uintptr_t address)
{
    struct function function;
    return unwind_function(unwind_index_at(address), address, &function) &&
           function.start == (uintptr_t)trampoline;
}

bool patch_is_wrapper(greg_t address)
{
    const uint8_t *function = libc_function_at((const uint8_t *)address - SYSCALL_SIZE);
    return function && function != patch_libc_syscall;
}

greg_t patch_original_address(greg_t address)
{
    /* The jumps that lead to a stub count as its first instruction. */
    const uint8_t *code = (const uint8_t *)address;
    for (int jumps = 0; jumps < MAX_NOPS && libc_has_code(code, JUMP_SIZE); jumps++) {
        /* One load, as in head_store, since the instruction may be being replaced. */
        uint16_t head;
        int32_t distance;
        __asm__ volatile("movw (%1), %0" : "=r"(head) : "r"(code) : "memory");
        memcpy(&distance, code + 1, sizeof distance);
        if ((uint8_t)head == SHORT_JUMP)
            code += SHORT_JUMP_SIZE + (int8_t)(head >> 8);
        else if ((uint8_t)head == JUMP)
            code += JUMP_SIZE + (intptr_t)distance;
    }
    uintptr_t offset = (uintptr_t)code - (uintptr_t)stubs;
    if (offset >= sizeof stubs)
        return address;
    const struct stub *stub = &stubs[offset / sizeof *stubs];
    offset %= sizeof *stubs;
    return offset < stub->inside ? (greg_t)(stub->start + min_of(offset, stub->copied)) : address;
}
