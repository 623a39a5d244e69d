#include "base/real.h"

#include "base/object.h"

#include <dlfcn.h>
#include <errno.h>

/* The preload library must load into a child that uses musl, which lacks this. */
#pragma weak dlvsym

extern INTERNAL struct real_symbol *__start_corun_real[], *__stop_corun_real[];

COLD void *real_resolve(struct real_symbol *symbol)
{
    /* The store keeps dlsym from being a tail call: RTLD_NEXT goes by the return address. */
    void *address = dlsym(RTLD_NEXT, symbol->name);
    void *exact =
        symbol->version && dlvsym ? dlvsym(RTLD_NEXT, symbol->name, symbol->version) : NULL;
    /* dlvsym passes over an interposer whose symbols have no versions. */
    if (exact) {
        struct object in_libc = object_libc();
        if (!object_contains(&in_libc, (uintptr_t)exact) ||
            object_contains(&in_libc, (uintptr_t)address))
            address = exact;
    }
    if (!address) {
        /* libc came before us, as when only a library that the program uses links with corun. */
        void *handle = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
        address = handle ? dlsym(handle, symbol->name) : NULL;
    }
    dlerror();
    store_relaxed(&symbol->address, address);
    return address;
}

static struct object libc;

bool real_is_libc(const void *function)
{
    return !libc.segments || object_contains(&libc, (uintptr_t)function);
}

__attribute__((constructor)) void real_resolve_all(void)
{
    int saved_errno = errno;
    libc = object_libc();
    for (struct real_symbol **entry = __start_corun_real; entry < __stop_corun_real; entry++)
        if (!(*entry)->address)
            real_resolve(*entry);
    errno = saved_errno;
}
