/* Everything is read with pread, so that no offset in a damaged file can take us out of bounds. */
#include "launcher/command/binary.h"

#include <elf.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

const char binary_is_damaged[] = "is a damaged ELF file, or one that is no program";

struct binary {
    int fd;
    Elf64_Ehdr header;
    char text[PATH_MAX];
};

static bool read_entry(struct binary *binary, Elf64_Off table, size_t index, void *out, size_t size)
{
    return pread(binary->fd, out, size, (off_t)(table + index * size)) == (ssize_t)size;
}

/* Valid until the next call. Empty if it cannot be read. */
static const char *read_string(struct binary *binary, Elf64_Off offset)
{
    ssize_t length = pread(binary->fd, binary->text, sizeof binary->text - 1, (off_t)offset);
    binary->text[length > 0 ? length : 0] = '\0';
    return binary->text;
}

static bool read_segment(struct binary *binary, size_t index, Elf64_Phdr *segment)
{
    return index < binary->header.e_phnum &&
           read_entry(binary, binary->header.e_phoff, index, segment, sizeof *segment);
}

static bool read_section(struct binary *binary, size_t index, Elf64_Shdr *section)
{
    return index < binary->header.e_shnum &&
           read_entry(binary, binary->header.e_shoff, index, section, sizeof *section);
}

static bool find_segment(struct binary *binary, Elf64_Word type, Elf64_Phdr *segment)
{
    for (size_t i = 0; read_segment(binary, i, segment); i++)
        if (segment->p_type == type)
            return true;
    return false;
}

static bool has_section(struct binary *binary, const char *name)
{
    Elf64_Shdr names, section;
    if (!read_section(binary, binary->header.e_shstrndx, &names))
        return false;
    for (size_t i = 0; read_section(binary, i, &section); i++)
        if (strcmp(read_string(binary, names.sh_offset + section.sh_name), name) == 0)
            return true;
    return false;
}

const char *binary_obstacle(int fd)
{
    struct binary binary = {.fd = fd};
    Elf64_Phdr segment;
    if (!read_entry(&binary, 0, 0, &binary.header, sizeof binary.header))
        return binary_is_damaged;
    if (binary.header.e_ident[EI_CLASS] != ELFCLASS64)
        return "is not a 64-bit program";
    if (binary.header.e_machine != EM_X86_64)
        return "is built for another machine than x86-64";
    if (binary.header.e_type != ET_EXEC && binary.header.e_type != ET_DYN)
        return binary_is_damaged;
    if (binary.header.e_phentsize != sizeof segment ||
        !read_segment(&binary, binary.header.e_phnum - 1, &segment))
        return binary_is_damaged;

    if (has_section(&binary, ".note.go.buildid") || has_section(&binary, ".go.buildinfo"))
        return "is a Go program, whose runtime schedules its own coroutines";
    if (!find_segment(&binary, PT_INTERP, &segment))
        return "is statically linked, so no library can be preloaded into it";
    if (strcmp(basename(read_string(&binary, segment.p_offset)), "ld-linux-x86-64.so.2") != 0)
        return "uses a loader that is not glibc's";
    return NULL;
}
