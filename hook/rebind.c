/* When only a shared library links corun, or the program hides its symbols, the loader finds libc's
 * functions before our hooks. We then put the hooks in their place: in libc's symbol table, for
 * every lookup still to come, and in the slots that other objects have already bound. A library
 * that came before libc stays first. */
#include "base/log.h"
#include "base/object.h"
#include "core/handler.h"
#include "core/reentry.h"
#include "hook/hook.h"

#include <string.h>
#include <sys/mman.h>

#ifdef __x86_64__
enum { SLOT = R_X86_64_JUMP_SLOT, GLOBAL = R_X86_64_GLOB_DAT, POINTER = R_X86_64_64 };
#else
enum { SLOT = R_AARCH64_JUMP_SLOT, GLOBAL = R_AARCH64_GLOB_DAT, POINTER = R_AARCH64_ABS64 };
#endif

static const char *const names[] = {
#define HOOK_NAME(name) #name,
#include "hook/names.h"
#undef HOOK_NAME
};

/* This table has the address that each name is bound to in this object. C could not build it
 * without each function's type. */
extern INTERNAL const uintptr_t bound_hooks[];
__asm__(".pushsection .data.rel.ro, \"aw\"; .balign 8\n"
        ".globl bound_hooks; .hidden bound_hooks; bound_hooks:\n"
#define HOOK_NAME(name) ".quad " #name "\n"
#include "hook/names.h"
        ".popsection");

struct rebinding {
    struct object ours, rival;
    uintptr_t hooks[count_of(names)]; /* 0 where the rival has no such function */
};

static COLD void refuse(const char *problem)
{
    log_fatal("cannot hook calls from inside a shared library: %s. Link both the program and the "
              "library with libcorun.so (pkg-config --libs corun)",
              problem);
}

static int protection_at(const struct object *object, uintptr_t address)
{
    const Elf64_Phdr *relro = object_segment_at(object, PT_GNU_RELRO, address);
    /* The loader protects only whole pages of it. */
    if (relro &&
        round_up(address + 1, sys_page_size()) <= object->base + relro->p_vaddr + relro->p_memsz)
        return PROT_READ;
    unsigned flags = object_segment_at(object, PT_LOAD, address)->p_flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

static bool word_try_replace(const struct object *object, uintptr_t address, uintptr_t value)
{
    int protection = protection_at(object, address);
    uintptr_t page = address & -sys_page_size();
    if (sys(mprotect, page, sys_page_size(), protection | PROT_WRITE))
        return false;
    store_relaxed((uintptr_t *)address, value);
    sys(mprotect, page, sys_page_size(), protection);
    return true;
}

static void word_replace(const struct object *object, uintptr_t address, uintptr_t value)
{
    if (!word_try_replace(object, address, value))
        refuse("the system forbids changing the loader's tables");
}

static uintptr_t hook_named(const struct rebinding *rebinding, const char *name)
{
    for (size_t i = 0; i < count_of(names); i++)
        if (rebinding->hooks[i] && strcmp(names[i], name) == 0)
            return rebinding->hooks[i];
    return 0;
}

static void slots_rebind(const struct rebinding *rebinding, const struct object *object,
                         long table_tag, long size_tag)
{
    const Elf64_Rela *table = object_table(object, table_tag);
    const Elf64_Sym *symbols = object_table(object, DT_SYMTAB);
    const char *strings = object_table(object, DT_STRTAB);
    size_t count = table ? object_number(object, size_tag) / sizeof *table : 0;
    for (const Elf64_Rela *entry = table; entry < table + count; entry++) {
        uintptr_t type = ELF64_R_TYPE(entry->r_info), slot = object->base + entry->r_offset;
        if ((type != SLOT && type != GLOBAL && type != POINTER) || slot % sizeof slot ||
            !object_contains(&rebinding->rival, load_relaxed((uintptr_t *)slot)))
            continue;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
        uintptr_t hook = hook_named(rebinding, strings + symbol->st_name);
        if (hook)
            word_replace(object, slot, hook);
    }
}

static bool object_rebind(const struct object *object, void *rebinding)
{
    slots_rebind(rebinding, object, DT_JMPREL, DT_PLTRELSZ);
    slots_rebind(rebinding, object, DT_RELA, DT_RELASZ);
    return false;
}

/* `handle` refers to the object that has our hooks. */
static void rival_replace(struct rebinding *rebinding, void *handle)
{
    const struct object *rival = &rebinding->rival;
    for (size_t i = 0; i < count_of(names); i++) {
        const Elf64_Sym *symbol = object_symbol(rival, names[i], NULL);
        /* A library with libcorun.a in it has either bound its hooks to itself, or exports them. */
        uintptr_t hook = bound_hooks[i];
        if (symbol && !object_contains(&rebinding->ours, hook))
            hook = (uintptr_t)dlsym(handle, names[i]);
        rebinding->hooks[i] = symbol && object_contains(&rebinding->ours, hook) ? hook : 0;
        for (; symbol && rebinding->hooks[i]; symbol = object_symbol(rival, names[i], symbol))
            word_replace(rival, (uintptr_t)&symbol->st_value, hook - rival->base);
    }
    object_for_each(object_rebind, rebinding);
}

/* The C++ runtime has the guards of static variables. */
static bool is_cxx_runtime(const struct object *object, void *found)
{
    *(struct object *)found = *object;
    return strstr(object->path, "/libstdc++.so");
}

/* Signal handlers that were installed before our hooks must run with hooks off too. */
static void handlers_adopt(void)
{
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (!handler_action(number, NULL, &action) && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN)
            handler_action(number, &action, NULL);
}

/* A library ahead of us, such as libfaketime, asks for the next pthread_cond_timedwait by version.
 * That passes over the hook, which has none, unless libc's symbol leads back to it. */
static void versioned_lookup_catch(const struct rebinding *rebinding)
{
    const char *name = "pthread_cond_timedwait";
    const struct object *libc = &rebinding->rival;
    uintptr_t hook = (uintptr_t)pthread_cond_timedwait;
    if (!object_contains(&rebinding->ours, hook) || (uintptr_t)dlsym(RTLD_DEFAULT, name) == hook)
        return;
    real_resolve_all();
    uintptr_t next = (uintptr_t)REAL_VERSION(pthread_cond_timedwait, SINCE_X86("GLIBC_2.3.2"));
    for (const Elf64_Sym *symbol = NULL; (symbol = object_symbol(libc, name, symbol));)
        if (libc->base + symbol->st_value == next)
            word_try_replace(libc, (uintptr_t)&symbol->st_value, hook - libc->base);
}

__attribute__((constructor(102))) static void rebind_init(void)
{
    struct rebinding rebinding;
    rebinding.rival = object_libc();
    object_at((uintptr_t)names, &rebinding.ours);
    /* No other library is likely to wrap this one. */
    uintptr_t first = (uintptr_t)dlsym(RTLD_DEFAULT, "thrd_yield");
    if (!object_contains(&rebinding.rival, first)) {
        /* A plug-in may use the copy of corun whose hooks are in place, but not one of its own. */
        if (!object_contains(&rebinding.ours, first) && loader_is_ours() &&
            object_contains(&rebinding.ours, (uintptr_t)dlsym(RTLD_DEFAULT, "co_self")))
            refuse("the process has the hooks of another copy of corun");
        if (object_contains(&rebinding.ours, first))
            versioned_lookup_catch(&rebinding);
        return;
    }
    int saved_errno = errno;
    /* Others are about to point into this object, so it must never be unloaded. */
    void *handle = dlopen(rebinding.ours.path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (!handle)
        refuse(dlerror());
    real_resolve_all();
    rival_replace(&rebinding, handle);
    if (object_for_each(is_cxx_runtime, &rebinding.rival))
        rival_replace(&rebinding, handle);
    handlers_adopt();
    errno = saved_errno;
}
