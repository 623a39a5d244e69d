/* The formats are those of "Exception Frames" in the Linux Standard Base, and of "Call Frame
 * Information" in DWARF. */
#include "base/unwind.h"

#include <string.h>

#ifdef __x86_64__
enum { REGISTER_BX = 3, REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16 };
#else
enum { REGISTER_BX = -1, REGISTER_FP = 29, REGISTER_SP = 31, REGISTER_PC = 30 };
#endif

/* These are encodings of pointers. */
enum { UDATA4 = 0x03, SDATA4 = 0x0b, FORMAT_BITS = 0x0f };

/* The first three have an operand in their low six bits. */
enum {
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_NOP = 0x00,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
};

struct bytes {
    const uint8_t *at, *end;
};

static uint64_t take(struct bytes *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes->at, size);
    bytes->at += size;
    return value;
}

static int64_t take_leb128(struct bytes *bytes, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = *bytes->at++;
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 63);
    return (int64_t)(is_signed && byte & 0x40 ? value | UINT64_MAX << shift : value);
}

static uint64_t take_pointer(struct bytes *bytes, unsigned encoding)
{
    encoding &= FORMAT_BITS;
    return take(bytes, encoding == UDATA4 || encoding == SDATA4 ? 4 : 8);
}

static struct bytes record_at(const uint8_t *start)
{
    struct bytes bytes = {start, NULL};
    uint64_t size = take(&bytes, 4);
    bytes.end = bytes.at + size;
    return bytes;
}

/* This is what a function's FDE and its CIE say. */
struct description {
    struct function function;
    int64_t code_unit, data_unit;
    struct bytes common, own; /* instructions */
};

static void description_read(struct description *found, const uint8_t *record)
{
    struct bytes own = record_at(record);
    struct bytes common = record_at(record + 4 - take(&own, 4));
    common.at += 5; /* the id and the version */
    const char *augmentation = (const char *)common.at;
    common.at += strlen(augmentation) + 1;
    found->code_unit = take_leb128(&common, false);
    found->data_unit = take_leb128(&common, true);
    common.at++; /* the number of the return address's register */
    unsigned encoding = 0;
    if (*augmentation == 'z') {
        int64_t size = take_leb128(&common, false);
        struct bytes data = common;
        common.at += size;
        for (const char *letter = augmentation; *letter; letter++) {
            if (*letter == 'R')
                encoding = take(&data, 1);
            else if (*letter == 'P')
                take_pointer(&data, take(&data, 1));
            else if (*letter == 'L')
                data.at++;
        }
    }
    take_pointer(&own, encoding);
    found->function.size = take_pointer(&own, encoding);
    int64_t skipped = *augmentation == 'z' ? take_leb128(&own, false) : 0;
    found->own = (struct bytes){own.at + skipped, own.end};
    found->common = common;
}

static bool description_find(const struct unwind_index *index, uintptr_t pc,
                             struct description *found)
{
    size_t rank = unwind_index_rank(index, pc);
    if (!rank)
        return false;
    found->function.start = (uintptr_t)index + index->entries[rank - 1].start;
    description_read(found, (const uint8_t *)index + index->entries[rank - 1].description);
    return pc - found->function.start < found->function.size;
}

bool unwind_function(const struct unwind_index *index, uintptr_t address, struct function *found)
{
    struct description description;
    if (!description_find(index, address, &description))
        return false;
    *found = description.function;
    return true;
}

/* This machine interprets a description's instructions. It follows only what a rule needs. */
struct machine {
    uintptr_t location;
    struct row {
        int64_t base, offset, pc_at, fp_at, bx_at;
        bool outermost;
    } row, initial, remembered;
    bool remembers;
};

static void row_set(struct row *row, int64_t number, const struct row *from)
{
    if (number == REGISTER_PC)
        row->pc_at = from->pc_at;
    else if (number == REGISTER_FP)
        row->fp_at = from->fp_at;
    else if (number == REGISTER_BX)
        row->bx_at = from->bx_at;
}

/* Returns false for an instruction that a rule cannot express, such as those of a signal frame. */
static bool machine_step(struct machine *machine, const struct description *description,
                         struct bytes *code)
{
    struct row *row = &machine->row;
    int64_t byte = *code->at++, operation = byte & 0xc0 ? byte & 0xc0 : byte, operand = byte & 0x3f;
    switch (operation) {
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        operand = (int64_t)take(code, 1U << (operation - CFA_ADVANCE_LOC1));
        /* fall through */
    case CFA_ADVANCE_LOC:
        machine->location += operand * description->code_unit;
        return true;
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        operand = take_leb128(code, false);
        /* fall through */
    case CFA_OFFSET: {
        int64_t at =
            take_leb128(code, operation == CFA_OFFSET_EXTENDED_SF) * description->data_unit;
        row_set(row, operand, &(struct row){.pc_at = at, .fp_at = at, .bx_at = at});
        return true;
    }
    case CFA_RESTORE_EXTENDED:
        operand = take_leb128(code, false);
        /* fall through */
    case CFA_RESTORE:
        row_set(row, operand, &machine->initial);
        return true;
    case CFA_UNDEFINED:
        row->outermost |= take_leb128(code, false) == REGISTER_PC;
        return true;
    /* Compilers remember a row around each epilogue, and never nest that. */
    case CFA_REMEMBER_STATE:
        if (machine->remembers)
            return false;
        machine->remembers = true;
        machine->remembered = *row;
        return true;
    case CFA_RESTORE_STATE:
        machine->remembers = false;
        *row = machine->remembered;
        return true;
    case CFA_DEF_CFA_REGISTER:
        row->base = take_leb128(code, false);
        return true;
    case CFA_DEF_CFA:
        row->base = take_leb128(code, false);
        /* fall through */
    case CFA_DEF_CFA_OFFSET:
        row->offset = take_leb128(code, false);
        return true;
    case CFA_GNU_ARGS_SIZE:
        take_leb128(code, false);
        return true;
    default:
        return operation == CFA_NOP || operation == CFA_NEGATE_RA_STATE;
    }
}

struct rule unwind_rule(const struct unwind_index *index, uintptr_t pc)
{
    const struct rule unknown = {.kind = RULE_UNKNOWN};
    struct description description;
    if (!description_find(index, pc, &description))
        return unknown;
    struct machine machine = {.location = description.function.start};
    while (description.common.at < description.common.end)
        if (!machine_step(&machine, &description, &description.common))
            return unknown;
    machine.initial = machine.row;
    while (description.own.at < description.own.end && machine.location <= pc)
        if (!machine_step(&machine, &description, &description.own))
            return unknown;

    struct row row = machine.row;
    if (row.outermost)
        return (struct rule){.kind = RULE_OUTERMOST};
    struct rule rule = {.kind = row.base == REGISTER_FP ? RULE_FROM_FP : RULE_FROM_SP,
                        .offset = row.offset,
                        .bx_slot = -row.bx_at / 8,
                        .pc_slot = -row.pc_at / 8,
                        .fp_slot = -row.fp_at / 8};
    bool fits = rule.offset == row.offset && rule.pc_slot * -8 == row.pc_at &&
                rule.fp_slot * -8 == row.fp_at && rule.bx_slot * -8 == row.bx_at;
    return fits && row.pc_at && (row.base == REGISTER_FP || row.base == REGISTER_SP) ? rule
                                                                                     : unknown;
}
