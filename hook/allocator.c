/* A library with "malloc" in its name is an allocator throughout. One that is built into another
 * object may have no symbols but its entry points. While it runs, the stack has a frame of an entry
 * point, or of a function that one has jumped to; so those are the functions to know. */
#include "hook/allocator.h"

#include "base/pool.h"
#include "base/unwind.h"

#include <string.h>

/* Besides malloc's family and C++'s operators, these are the calls that jemalloc, tcmalloc and
 * mimalloc add or replace, and the names that they have in a build with a prefix, such as Rust's.
 */
// clang-format off
#define C_FAMILY(X, prefix)                                                                        \
    X(prefix##malloc) X(prefix##calloc) X(prefix##realloc) X(prefix##free)                         \
    X(prefix##posix_memalign) X(prefix##aligned_alloc) X(prefix##memalign) X(prefix##valloc)       \
    X(prefix##pvalloc) X(prefix##malloc_trim) X(prefix##mallinfo) X(prefix##mallinfo2)             \
    X(prefix##free_sized) X(prefix##free_aligned_sized)
#define JEMALLOC_FAMILY(X, prefix)                                                                 \
    C_FAMILY(X, prefix) X(prefix##mallocx) X(prefix##rallocx) X(prefix##xallocx)                   \
    X(prefix##dallocx) X(prefix##sdallocx) X(prefix##mallctl) X(prefix##mallctlbymib)              \
    X(prefix##malloc_stats_print)
#define NEW_FAMILY(X, name)                                                                        \
    X(name) X(name##RKSt9nothrow_t) X(name##St11align_val_t) X(name##St11align_val_tRKSt9nothrow_t)
#define DELETE_FAMILY(X, name) NEW_FAMILY(X, name) X(name##m) X(name##mSt11align_val_t)
#define ALLOCATORS(X) X(malloc) X(je_malloc) X(_rjem_malloc) X(tc_malloc) X(mi_malloc)
#define ENTRY_POINTS(X)                                                                            \
    JEMALLOC_FAMILY(X, ) JEMALLOC_FAMILY(X, je_) JEMALLOC_FAMILY(X, _rjem_) C_FAMILY(X, tc_)       \
    C_FAMILY(X, mi_) X(mi_zalloc) X(mi_malloc_aligned) X(mi_collect) X(HeapProfilerDump)           \
    X(_ZN22TCMallocImplementation15ReleaseToSystemEm) X(mmap) X(munmap) X(mremap) X(sbrk)          \
    NEW_FAMILY(X, _Znwm) NEW_FAMILY(X, _Znam) DELETE_FAMILY(X, _ZdlPv) DELETE_FAMILY(X, _ZdaPv)
// clang-format on

/* A weak reference makes the linker export the name from an executable that defines it. */
#define DECLARE(name) EXPORT __attribute__((weak)) void entry_##name(void) __asm__(#name);
#define ADDRESS(name) entry_##name,
ENTRY_POINTS(DECLARE)

static void (*const allocators[])(void) = {ALLOCATORS(ADDRESS)};
static void (*const entry_points[])(void) = {ENTRY_POINTS(ADDRESS)};

/* This lists the first address of each function of a built-in allocator. Only start-up code writes
 * it, so it needs no lock. */
static struct {
    uintptr_t *starts;
    size_t count, capacity;
} known;

static bool is_known(uintptr_t start)
{
    for (size_t i = 0; i < known.count; i++)
        if (known.starts[i] == start)
            return true;
    return false;
}

static bool starts_function(const struct object *object, uintptr_t address)
{
    struct function function;
    return unwind_function(object_unwind_index(object), address, &function) &&
           function.start == address;
}

static void known_add(uintptr_t start)
{
    if (is_known(start))
        return;
    if (known.count == known.capacity) {
        size_t size = known.capacity * sizeof start, larger = 2 * size + 1024;
        uintptr_t *starts = pool_grow(known.starts, size, larger);
        if (!starts)
            return;
        known.starts = starts;
        known.capacity = larger / sizeof start;
    }
    known.starts[known.count++] = start;
}

/* Returns where the jump at `code` goes, or 0. On x86-64 `code` may be the middle of an
 * instruction; what is read there is unlikely to lead to the very start of a function. */
static uintptr_t jump_target(const uint8_t *code, size_t capacity)
{
    int32_t word;
#ifdef __x86_64__
    if (capacity >= 2 && code[0] == 0xeb)
        return (uintptr_t)code + 2 + (int8_t)code[1];
    bool conditional = capacity >= 2 && code[0] == 0x0f && (code[1] & 0xf0) == 0x80;
    size_t length = conditional ? 6 : 5;
    if (capacity < length || (!conditional && code[0] != 0xe9))
        return 0;
    memcpy(&word, code + length - sizeof word, sizeof word);
    return (uintptr_t)code + length + word;
#else
    if (capacity < sizeof word || (uintptr_t)code % sizeof word)
        return 0;
    memcpy(&word, code, sizeof word);
    return word >> 26 == 5 ? (uintptr_t)code + ((int32_t)((uint32_t)word << 6) >> 4) : 0;
#endif
}

/* A jump to one of libc's functions is the allocator's last act. With libcorun.a such a function is
 * a hook in the same object, and everyone else's calls pass through it too. */
static bool is_hook(uintptr_t start)
{
    Dl_info info;
    struct object libc = object_libc();
    return dladdr((void *)start, &info) && info.dli_saddr == (void *)start &&
           object_symbol(&libc, info.dli_sname, NULL);
}

static void jumps_follow(const struct object *object, uintptr_t start)
{
    struct function function = {0};
    unwind_function(object_unwind_index(object), start, &function);
    for (size_t at = 0; at < function.size; at++) {
        uintptr_t target = jump_target((const uint8_t *)start + at, function.size - at);
        if (target && starts_function(object, target) && !is_known(target) && !is_hook(target))
            known_add(target);
    }
}

static bool is_only_allocator(const struct object *object)
{
    const char *slash = strrchr(object->path, '/');
    return strstr(slash ? slash : object->path, "malloc");
}

bool allocator_find(const struct object *object)
{
    if (is_only_allocator(object))
        return true;
    bool found = false;
    for (size_t i = 0; i < count_of(allocators); i++)
        found |= starts_function(object, (uintptr_t)allocators[i]);
    if (!found || object->base == object_libc().base)
        return false;
    size_t next = known.count;
    for (size_t i = 0; i < count_of(entry_points); i++)
        if (starts_function(object, (uintptr_t)entry_points[i]))
            known_add((uintptr_t)entry_points[i]);
    for (; next < known.count; next++)
        jumps_follow(object, known.starts[next]);
    return true;
}

bool allocator_contains(const struct object *object, uintptr_t pc)
{
    struct function function;
    return is_only_allocator(object) ||
           (unwind_function(object_unwind_index(object), pc, &function) &&
            is_known(function.start));
}
