#include "base/call_chain.h"

#include <string.h>

/* == Code that could switch stacks == */

/* Unwind tables do not show a switch that a function makes in its own body. So these look for an
 * instruction that sets the stack pointer to anything but a constant distance from itself, or from
 * the frame pointer of a function that has one. alloca counts too, since it can serve as a switch.
 */
#ifdef __x86_64__

enum { INSTRUCTION_STEP = 1, SP = 4, FP = 5 };

/* The caller tries every byte, since a false match only keeps a stack from being trimmed. */
static bool loads_stack_pointer(const uint8_t *code, bool has_frame_pointer)
{
    enum { REX_W = 0x48, ONLY_SP = 0x24, DIRECT = 3 };
    enum { ADD_TO = 0x01, ADD_FROM = 0x03, SUB_TO = 0x29, SUB_FROM = 0x2b, XCHG = 0x87 };
    enum { MOV_TO = 0x89, MOV_FROM = 0x8b, LEA = 0x8d, XCHG_RAX_SP = 0x94 };
    if ((code[0] & ~7) != REX_W)
        return false;
    unsigned mode = code[2] >> 6;
    unsigned reg = (code[0] & 4) << 1 | (code[2] >> 3 & 7), rm = (code[0] & 1) << 3 | (code[2] & 7);
    bool rm_is_sp = mode == DIRECT && rm == SP;
    switch (code[1]) {
    case MOV_TO:
        return rm_is_sp && !(reg == FP && has_frame_pointer);
    case ADD_TO:
    case SUB_TO:
        return rm_is_sp;
    case MOV_FROM:
    case ADD_FROM:
    case SUB_FROM:
        return reg == SP;
    case XCHG:
        return reg == SP || rm_is_sp;
    case LEA:
        return reg == SP &&
               !(rm == SP ? code[3] == ONLY_SP : rm == FP && mode && has_frame_pointer);
    default:
        return code[1] == XCHG_RAX_SP && code[0] == REX_W;
    }
}

#else

enum { INSTRUCTION_STEP = 4, SP = 31, FP = 29 };

static bool loads_stack_pointer(const uint8_t *code, bool has_frame_pointer)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    unsigned target = word & 31, source = word >> 5 & 31;
    bool adds_constant = (word & 0xbf800000) == 0x91000000;
    /* Without a frame pointer there is no alloca, and the register holds a large frame's size. */
    bool adds_register = (word & 0xbfe00000) == 0x8b200000;
    bool masks = (word & 0xff800000) == 0x92000000;
    return target == SP &&
           (masks || (adds_constant && source != SP && !(source == FP && has_frame_pointer)) ||
            (adds_register && (source != SP || has_frame_pointer)));
}

#endif

static bool could_switch(struct function function, bool has_frame_pointer)
{
    /* A function ends with a jump, a call or a return, so no switch begins in its last three bytes.
     */
    for (size_t at = 0; at + 4 <= function.size; at += INSTRUCTION_STEP)
        if (loads_stack_pointer((const uint8_t *)function.start + at, has_frame_pointer))
            return true;
    return false;
}

/* == Walking == */

static struct rule rule_find(uintptr_t pc)
{
    const struct unwind_index *index = unwind_index_at(pc);
    struct rule rule = unwind_rule(index, pc);
    struct function function;
    if (rule.kind < RULE_FROM_SP || !unwind_function(index, pc, &function))
        return rule;
    /* A fiber's first frame may be made to return to the start of the next function. */
    bool is_last_byte = pc + 1 == function.start + function.size;
    /* libc calls nothing on a stack that it has switched to, and the launcher's jumps in its code
     * have bytes of any value. */
    if (is_last_byte ||
        (index != unwind_index_of_libc() && could_switch(function, rule.kind == RULE_FROM_FP)))
        rule.kind = RULE_UNKNOWN;
    return rule;
}

static struct rule rule_of(struct rule_cache *cache, uintptr_t pc)
{
    if (cache->count > count_of(cache->entries) / 4 * 3)
        memset(cache, 0, sizeof *cache);
    size_t slot = pc * 0x9e3779b97f4a7c15 >> (64 - RULE_CACHE_BITS);
    while (cache->entries[slot].pc && cache->entries[slot].pc != pc)
        slot = (slot + 1) % count_of(cache->entries);
    if (cache->entries[slot].pc != pc) {
        cache->entries[slot] = (struct cached_rule){pc, rule_find(pc)};
        cache->count++;
    }
    return cache->entries[slot].rule;
}

bool call_chain_step(struct rule_cache *cache, struct frame *frame, const void *top)
{
    struct rule rule = rule_of(cache, frame->pc);
    /* On a fiber the frame pointer may be anything, so the saved registers must be in the frame. */
    uintptr_t size = frame_caller_sp(frame, rule) - frame->sp;
    size_t slots = max_of(max_of(rule.pc_slot, rule.fp_slot), rule.bx_slot);
    return slots * sizeof(long) <= size && frame_step(frame, rule, (uintptr_t)top);
}

bool call_chain_is_whole(struct rule_cache *cache, struct frame frame, const void *top)
{
    while (call_chain_step(cache, &frame, top))
        continue;
    return frame.sp == (uintptr_t)top && rule_of(cache, frame.pc).kind == RULE_OUTERMOST;
}
