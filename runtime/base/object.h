/* An object is the executable or a shared library, as the loader has mapped them. Nothing here
 * allocates. */
#ifndef BASE_OBJECT_H
#define BASE_OBJECT_H

#include "base/compiler.h"

#include <link.h>

struct object {
    const char *path; /* This is empty for the executable. */
    uintptr_t base;   /* The loader added this to the addresses in the file. */
    const Elf64_Phdr *segments;
    size_t segment_count;
};

/* Calls visit(object, arg) in load order until it returns true, and says whether it did. The
 * loader's list is locked meanwhile. */
bool object_for_each(bool (*visit)(const struct object *object, void *arg), void *arg);

/* Finds the object that is mapped at `address`. */
bool object_at(uintptr_t address, struct object *found);
struct object object_libc(void);

/* Returns the segment of this type that covers `address`, or NULL. */
const Elf64_Phdr *object_segment_at(const struct object *object, unsigned type, uintptr_t address);

INLINE bool object_contains(const struct object *object, uintptr_t address)
{
    return object_segment_at(object, PT_LOAD, address);
}

/* Returns where the first segment of this type is mapped, or NULL. */
const void *object_segment(const struct object *object, unsigned type);

/* This is .eh_frame_hdr, in the one form that linkers write. It lists the functions by address, and
 * its offsets count from its own start. */
struct unwind_index {
    uint8_t version_and_encodings[4];
    int32_t frames;
    uint32_t count;
    struct {
        int32_t start, description;
    } entries[];
};

/* Returns NULL if the object has no index of that form. */
const struct unwind_index *object_unwind_index(const struct object *object);
/* Does the same for the object that is mapped at `address`, and takes no lock. Returns NULL if
 * there is none, and always before glibc 2.35. */
const struct unwind_index *unwind_index_at(uintptr_t address);
const struct unwind_index *unwind_index_of_libc(void);
/* Returns how many functions start at or before `address`. `index` may be NULL. */
size_t unwind_index_rank(const struct unwind_index *index, uintptr_t address);

/* These return an entry of the dynamic section, as a number or as the table that it points to; or 0
 * if it is absent. */
uintptr_t object_number(const struct object *object, long tag);
const void *object_table(const struct object *object, long tag);

/* Returns the first definition of `name` that follows `after`, which may be NULL; or NULL. A name
 * has one definition for each version. The object must have a GNU hash table, as glibc's do. */
const Elf64_Sym *object_symbol(const struct object *object, const char *name,
                               const Elf64_Sym *after);

#endif
