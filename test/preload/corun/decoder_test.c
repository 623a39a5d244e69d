/* The instruction decoder, against objdump, over all of this machine's libc. */
#include "launcher/libc/x86.h"
#include "test/preload/support.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>

enum { FWAIT = 0x9b };

/* Checks one line of the listing, if it is an instruction that we know. Returns whether it was. */
static bool compare(const char *bytes, const char *text)
{
    uint8_t code[2 * X86_LONGEST] = {0};
    size_t size = 0;
    for (char *rest = (char *)bytes; size < X86_LONGEST && rest[strspn(rest, " ")] != '\t';)
        code[size++] = (uint8_t)strtoul(rest, &rest, 16);
    struct instruction found = x86_decode(code);
    /* objdump joins fwait to the instruction after it. */
    if (!found.size || code[0] == FWAIT)
        return false;
    bool transfers =
        *text == 'j' || strstr(text, "jmp ") || strstr(text, "call") || strstr(text, "ret");
    if (found.size != size || !found.distance_at != !strstr(text, "(%rip)") ||
        (transfers && !found.transfers) || (found.is_nop && !strstr(text, "nop")))
        ck_abort_msg("%s", bytes);
    return true;
}

TEST(the_decoder_agrees_with_objdump)
{
    Dl_info libc;
    EXPECT(dladdr(gnu_get_libc_version(), &libc) && setenv("LIBC", libc.dli_fname, 1) == 0);
    FILE *listing = popen("LC_ALL=C objdump --disassemble --wide --section=.text \"$LIBC\"", "r");
    long all = 0, known = 0;
    EXPECT(listing);
    for (char line[512]; fgets(line, sizeof line, listing);) {
        /* The symbols that follow an instruction may hold any word. */
        line[strcspn(line, "<#")] = '\0';
        const char *bytes = strchr(line, '\t'), *text = bytes ? strchr(bytes + 1, '\t') : NULL;
        if (text) {
            all++;
            known += compare(bytes + 1, text + 1);
        }
    }
    EXPECT(pclose(listing) == 0 && all > 100000 && known > all - all / 100);
}
