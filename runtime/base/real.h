/* This file finds the definition that one of our hooks hides: libc's, or that of another library in
 * between. */
#ifndef BASE_REAL_H
#define BASE_REAL_H

#include "base/compiler.h"

struct real_symbol {
    void *address;
    const char *name, *version;
};

/* Returns NULL if there is no such definition. */
void *real_resolve(struct real_symbol *symbol);

/* REAL(read)(fd, buffer, size). A constructor resolves every use, because dlsym is not safe in a
 * signal handler; a hook that is called before that resolves its own. */
#define REAL(name) REAL_VERSION(name, NULL)

/* Returns whether a function that REAL gave is libc's own, with no other library in between. */
bool real_is_libc(const void *function);

/* Resolves every use of REAL. */
void real_resolve_all(void);

/* Before glibc 2.36, dlsym gave the oldest of a name's versions. */
#define REAL_VERSION(name, version)                                                                \
    (__extension__({                                                                               \
        static struct real_symbol symbol_ = {NULL, #name, version};                                \
        static struct real_symbol *entry_ __attribute__((section("corun_real"), used)) = &symbol_; \
        void *address_ = load_relaxed(&symbol_.address);                                           \
        (typeof(&name))(likely(address_) ? address_ : real_resolve(&symbol_));                     \
    }))

#endif
