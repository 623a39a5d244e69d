#include "launcher/command/target.h"

#include "launcher/command/status.h"

#include <dirent.h>
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGE = 4096, MOST_SEGMENTS = 64 };

static int process_id;
/* This is a thread that has the process's memory. The first thread loses it if it ends early. */
static int reader_id;

void *array_add(struct array *array, size_t item_size)
{
    if (!(array->count & (array->count - 1)))
        array->items = reallocarray(array->items, max_of(2 * array->count, 1), item_size);
    if (!array->items)
        err(STATUS_FAILED, "cannot list process %d", process_id);
    return memset((char *)array->items + array->count++ * item_size, 0, item_size);
}

/* == Memory == */

[[noreturn]] static void fail_to_read(void)
{
    if (errno == EPERM || errno == EACCES)
        errx(STATUS_FAILED, "you may not trace process %d, so you may not list it", process_id);
    err(STATUS_FAILED, "cannot read the memory of process %d", process_id);
}

bool target_read(uintptr_t address, void *out, size_t size)
{
    struct iovec here = {out, size}, there = {(void *)address, size};
    ssize_t got = process_vm_readv(reader_id, &here, 1, &there, 1, 0);
    if (got < 0 && errno != EFAULT)
        fail_to_read();
    if (got != (ssize_t)size)
        memset(out, 0, size);
    return got == (ssize_t)size;
}

uint64_t target_number(uintptr_t address, size_t size)
{
    uint64_t number = 0;
    target_read(address, &number, min_of(size, sizeof number));
    return number;
}

void target_text(uintptr_t address, char *out, size_t size)
{
    memset(out, 0, size);
    /* The string may end just before a page that is not mapped. */
    if (address && !target_read(address, out, size - 1))
        target_read(address, out, min_of(size - 1, PAGE - address % PAGE));
}

/* == Kernel threads == */

static FILE *proc_open(int thread_id, const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", process_id, thread_id, name);
    return fopen(path, "re");
}

/* The text is empty if the thread has ended, and lasts until the next call. */
static char *proc_text(int thread_id, const char *name)
{
    static char *text;
    static size_t size;
    FILE *file = proc_open(thread_id, name);
    bool has_text = file && getdelim(&text, &size, '\0', file) > 0;
    if (file)
        (void)fclose(file);
    return has_text ? text : "";
}

long target_system_call(const struct kernel_thread *thread)
{
    char *text = proc_text(thread->outer_id, "syscall"), *end;
    long number = strtol(text, &end, 10);
    return end == text ? -1 : number;
}

/* Returns the id that the thread has in its own pid namespace. */
static int inner_id(int id)
{
    const char *line = strstr(proc_text(id, "status"), "\nNSpid:");
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;
    return last ? (int)strtol(last, NULL, 10) : id;
}

static void kernel_thread_add(struct array *threads, int id, bool is_in_namespace)
{
    enum { STATE_FIELD = 3, USER_TIME_FIELD = 14 };
    int own_id = is_in_namespace ? inner_id(id) : id;
    char *text = proc_text(id, "stat"), *name = strchr(text, '('), *at = strrchr(text, ')');
    if (!name || !at || at[2] == 'Z' || at[2] == 'X')
        return;
    struct kernel_thread *thread = array_add(threads, sizeof *thread);
    *thread = (struct kernel_thread){.id = own_id, .outer_id = id, .state = at[2]};
    (void)snprintf(thread->name, sizeof thread->name, "%.*s", (int)(at - name - 1), name + 1);
    for (int field = STATE_FIELD; field <= USER_TIME_FIELD; field++)
        at = strchrnul(at + 1, ' ');
    int64_t ticks = strtoll(at, &at, 10);
    thread->cpu_time = (ticks + strtoll(at, NULL, 10)) * (SECOND / sysconf(_SC_CLK_TCK));
}

static struct array kernel_threads_read(void)
{
    struct array threads = {0};
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/task", process_id);
    DIR *folder = opendir(path);
    if (!folder && errno == ENOENT)
        errx(STATUS_FAILED, "there is no process %d", process_id);
    if (!folder)
        err(STATUS_FAILED, "cannot read %s", path);
    bool is_in_namespace = inner_id(process_id) != process_id;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            kernel_thread_add(&threads, (int)strtol(entry->d_name, NULL, 10), is_in_namespace);
    closedir(folder);
    if (!threads.count)
        errx(STATUS_FAILED, "process %d has ended", process_id);
    return threads;
}

/* == Descriptors == */

static void descriptor_add(struct array *descriptors, uintptr_t address)
{
    if (target_number(address + offsetof(struct descriptor, self), sizeof address) != address)
        return;
    struct descriptor *descriptor = array_add(descriptors, sizeof *descriptor);
    target_read(address, descriptor, sizeof *descriptor);
    if (descriptor->version != DESCRIPTOR_VERSION)
        errx(STATUS_FAILED, "process %d has another release of corun: use that one's command",
             process_id);
}

static void notes_search(struct array *descriptors, uintptr_t at, size_t size)
{
    struct {
        Elf64_Nhdr header;
        char name[8];
        int32_t distance;
    } note;
    for (uintptr_t end = at + min_of(size, 16UL * PAGE); at < end;) {
        if (!target_read(at, &note, sizeof note))
            return;
        if (note.header.n_namesz == sizeof DESCRIPTOR_NOTE_NAME &&
            memcmp(note.name, DESCRIPTOR_NOTE_NAME, sizeof DESCRIPTOR_NOTE_NAME) == 0)
            descriptor_add(descriptors, at + sizeof note - sizeof note.distance + note.distance);
        at += sizeof note.header + round_up(note.header.n_namesz, 4) +
              round_up(note.header.n_descsz, 4);
    }
}

static void object_search(struct array *descriptors, uintptr_t start)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    if (!target_read(start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return;
    size_t count = min_of(header.e_phnum, MOST_SEGMENTS);
    target_read(start + header.e_phoff, segments, count * sizeof *segments);
    uintptr_t lowest = UINTPTR_MAX;
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD)
            lowest = min_of(lowest, segments[i].p_vaddr - segments[i].p_offset);
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_NOTE)
            notes_search(descriptors, start - lowest + segments[i].p_vaddr, segments[i].p_memsz);
}

/* A loaded object begins with a private, readable mapping of the start of a file. */
static struct array descriptors_find(void)
{
    struct array descriptors = {0};
    FILE *maps = proc_open(reader_id, "maps");
    if (!maps)
        fail_to_read();
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, maps) > 0;) {
        const char *rights = strchr(line, ' ');
        if (rights && rights[1] == 'r' && strncmp(rights + 4, "p 00000000 ", 11) == 0 &&
            strchr(line, '/'))
            object_search(&descriptors, strtoull(line, NULL, 16));
    }
    free(line);
    (void)fclose(maps);
    if (!descriptors.count)
        errx(STATUS_FAILED, "process %d does not use corun, or has a release without --list",
             process_id);
    return descriptors;
}

struct target target_open(int pid)
{
    process_id = pid;
    struct array threads = kernel_threads_read();
    reader_id = ((const struct kernel_thread *)threads.items)->outer_id;
    return (struct target){pid, threads, descriptors_find()};
}
