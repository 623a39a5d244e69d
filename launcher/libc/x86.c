#include "launcher/libc/x86.h"

/* What follows each opcode, after the opcode maps in volume 2 of Intel's manual:
 *
 *   .  nothing              m  a ModRM byte and its address      p  (the byte is a prefix)
 *   b  a byte               B  ModRM and a byte                  r  (the byte is a REX prefix)
 *   z  2 or 4 bytes         Z  ModRM and 2 or 4 bytes            x  (unknown or unused)
 *   v  2, 4 or 8 bytes      g  ModRM, and an immediate if it is `test`
 *   j  a 1-byte distance    J  a 4-byte distance                 t  nothing, but it transfers
 *
 * int3 counts as unknown: a debugger may have put it over the first byte of something longer. */
/* clang-format off */
static const char one_byte[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "rrrrrrrrrrrrrrrr" "................" "xxxmppppzZbB...." "jjjjjjjjjjjjjjjj"
    "BZxBmmmmmmmmmmmm" "..........x....." "xxxx....bz......" "bbbbbbbbvvvvvvvv"
    "BBxtxxBZx.xtxjxt" "mmmmxxx.mmmmmmmm" "jjjjbbbbJJxj...." "ptppt.gg......mm";
static const char after_0f[] =
    "mmmmxtxxxxxtxmxx" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "x.x.xxxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "JJJJJJJJJJJJJJJJ" "mmmmmmmmmmmmmmmm" "...mBmxx..xmBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

enum map { ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };

/* Steps over the bytes that select an opcode map: 0F, or a VEX or EVEX prefix. */
static unsigned map_read(const uint8_t **at)
{
    const uint8_t *code = *at;
    switch (code[0]) {
    case 0x0f: {
        enum map map = code[1] == 0x38 ? MAP_0F38 : code[1] == 0x3a ? MAP_0F3A : MAP_0F;
        *at += map == MAP_0F ? 1 : 2;
        return map;
    }
    case 0xc5:
        *at += 2;
        return MAP_0F;
    case 0xc4:
        *at += 3;
        return code[1] & 0x1f;
    case 0x62:
        *at += 4;
        return code[1] & 7;
    default:
        return ONE_BYTE;
    }
}

static int form_of(unsigned map, uint8_t opcode)
{
    return map == ONE_BYTE   ? one_byte[opcode]
           : map == MAP_0F   ? after_0f[opcode]
           : map == MAP_0F38 ? 'm'
           : map == MAP_0F3A ? 'B'
                             : 'x';
}

/* Returns the size of a ModRM byte together with its SIB byte and displacement. */
static size_t address_size(const uint8_t *modrm)
{
    unsigned mode = modrm[0] >> 6;
    bool has_sib = mode != 3 && (modrm[0] & 7) == 4;
    bool no_base = mode == 0 && (modrm[has_sib] & 7) == 5;
    return 1 + has_sib + (mode == 1 ? 1 : mode == 2 || no_base ? 4 : 0);
}

struct instruction x86_decode(const uint8_t *code)
{
    const uint8_t *at = code;
    bool narrow = false, wide = false;
    for (; one_byte[*at] == 'p' && at < code + X86_LONGEST; at++)
        narrow |= *at == 0x66;
    if (one_byte[*at] == 'r')
        wide = *at++ & 8;
    unsigned map = map_read(&at);
    uint8_t opcode = *at++;
    int form = form_of(map, opcode);
    struct instruction found = {.transfers = form == 'j' || form == 'J' || form == 't',
                                .is_nop = map == MAP_0F && opcode == 0x1f};

    if (form == 'm' || form == 'B' || form == 'Z' || form == 'g') {
        /* Some opcodes go on in the middle bits of the ModRM byte. */
        unsigned extension = *at >> 3 & 7;
        if (form == 'g' && extension < 2)
            form = opcode == 0xf6 ? 'B' : 'Z';
        if (map == ONE_BYTE && opcode == 0x8f && extension)
            form = 'x'; /* This is AMD's XOP prefix. */
        found.transfers =
            map == ONE_BYTE && ((opcode == 0xff && extension >= 2 && extension <= 5) ||
                                (opcode == 0xc7 && extension)); /* call, jmp, xbegin */
        if ((*at & 0xc7) == 5)
            found.distance_at = at + 1 - code;
        at += address_size(at);
    }

    if (form == 'x' || form == 'p' || form == 'r')
        return (struct instruction){0};
    if (form == 'b' || form == 'B' || form == 'j')
        at += 1;
    else if (form == 'z' || form == 'Z' || form == 'v')
        at += wide ? (form == 'v' ? 8 : 4) : narrow ? 2 : 4;
    else if (form == 'J')
        at += 4;
    found.size = at - code;
    return found;
}
