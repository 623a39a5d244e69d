#include "base/real.h"

#include <dlfcn.h>
#include <errno.h>

extern INTERNAL struct real_symbol *__start_corun_real[], *__stop_corun_real[];

COLD void *real_resolve(struct real_symbol *symbol)
{
    /* The store keeps dlsym from being a tail call: RTLD_NEXT goes by the return address. */
    void *address = symbol->version ? dlvsym(RTLD_NEXT, symbol->name, symbol->version) : NULL;
    if (!address)
        address = dlsym(RTLD_NEXT, symbol->name);
    if (!address) {
        /* libc came before us, as when only a library that the program uses links with corun. */
        void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
        address = libc ? dlsym(libc, symbol->name) : NULL;
    }
    dlerror();
    store_relaxed(&symbol->address, address);
    return address;
}

__attribute__((constructor)) static void real_resolve_all(void)
{
    int saved_errno = errno;
    for (struct real_symbol **entry = __start_corun_real; entry < __stop_corun_real; entry++)
        real_resolve(*entry);
    errno = saved_errno;
}
