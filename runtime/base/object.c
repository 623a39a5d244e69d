#include "base/object.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <string.h>

/* The preload library must load into a child that uses musl, which lacks this. */
#pragma weak gnu_get_libc_version

struct visitor {
    bool (*visit)(const struct object *object, void *arg);
    void *arg;
};

static int visit_one(struct dl_phdr_info *info, size_t size, void *arg)
{
    (void)size;
    const struct visitor *visitor = arg;
    struct object object = {info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    return visitor->visit(&object, visitor->arg);
}

bool object_for_each(bool (*visit)(const struct object *object, void *arg), void *arg)
{
    return dl_iterate_phdr(visit_one, &(struct visitor){visit, arg});
}

struct search {
    uintptr_t address;
    struct object *found;
};

static bool search_one(const struct object *object, void *arg)
{
    const struct search *search = arg;
    *search->found = *object;
    return object_contains(object, search->address);
}

bool object_at(uintptr_t address, struct object *found)
{
    return object_for_each(search_one, &(struct search){address, found});
}

struct object object_libc(void)
{
    struct object libc = {0};
    if (gnu_get_libc_version)
        object_at((uintptr_t)gnu_get_libc_version(), &libc);
    return libc;
}

const Elf64_Phdr *object_segment_at(const struct object *object, unsigned type, uintptr_t address)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type == type && address - object->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

const void *object_segment(const struct object *object, unsigned type)
{
    for (size_t i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == type)
            return (const void *)(object->base + object->segments[i].p_vaddr);
    return NULL;
}

static const struct unwind_index *index_if_usual(const struct unwind_index *index)
{
    return index && !memcmp(index->version_and_encodings, "\x01\x1b\x03\x3b", 4) ? index : NULL;
}

const struct unwind_index *object_unwind_index(const struct object *object)
{
    return index_if_usual(object_segment(object, PT_GNU_EH_FRAME));
}

/* This is struct dl_find_object, which the headers lack before glibc 2.35. */
struct found_object {
    uint64_t flags;
    void *start, *end, *link_map, *eh_frame;
    uint64_t reserved[7];
};

static int (*find_object)(uintptr_t address, struct found_object *found);

/* Even a weak reference would keep the library from loading on glibc 2.34, for its version. */
__attribute__((constructor)) static void find_object_resolve(void)
{
    find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
    dlerror();
}

const struct unwind_index *unwind_index_at(uintptr_t address)
{
    struct found_object found;
    return find_object && !find_object(address, &found) ? index_if_usual(found.eh_frame) : NULL;
}

const struct unwind_index *unwind_index_of_libc(void)
{
    return unwind_index_at((uintptr_t)gnu_get_libc_version());
}

size_t unwind_index_rank(const struct unwind_index *index, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = index ? index->count : 0; low < high;) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)index + index->entries[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uintptr_t object_number(const struct object *object, long tag)
{
    for (const Elf64_Dyn *entry = object_segment(object, PT_DYNAMIC); entry && entry->d_tag;
         entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

const void *object_table(const struct object *object, long tag)
{
    /* The loader adds the base to these entries only if the dynamic section is writable. */
    uintptr_t address = object_number(object, tag);
    return (const void *)(address && address < object->base ? object->base + address : address);
}

struct gnu_hash_table {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    uint64_t filter[]; /* The buckets follow this, and then the chains. */
};

const Elf64_Sym *object_symbol(const struct object *object, const char *name,
                               const Elf64_Sym *after)
{
    const struct gnu_hash_table *table = object_table(object, DT_GNU_HASH);
    const Elf64_Sym *symbols = object_table(object, DT_SYMTAB);
    const char *names = object_table(object, DT_STRTAB);
    if (!table)
        return NULL;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *chains = buckets + table->bucket_count;
    /* The lowest bit marks the end of a chain. */
    for (uint32_t i = buckets[hash % table->bucket_count]; i;
         i = chains[i - table->first_symbol] & 1 ? 0 : i + 1)
        if ((!after || &symbols[i] > after) && symbols[i].st_shndx != SHN_UNDEF &&
            strcmp(names + symbols[i].st_name, name) == 0)
            return &symbols[i];
    return NULL;
}
