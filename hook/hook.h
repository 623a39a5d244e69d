/* A hook is a function that hides one of libc's. With hooks on it parks where libc would block, and
 * otherwise it calls the function that it hides. These macros define the simple ones. */
#ifndef HOOK_HOOK_H
#define HOOK_HOOK_H

#include "base/clock.h"
#include "base/real.h"
#include "io/io.h"

/* `parked` and `unhooked` are expressions; the first is in the kernel's convention. */
#define HOOK_EITHER(type, name, parameters, parked, unhooked)                                      \
    EXPORT type name parameters                                                                    \
    {                                                                                              \
        return io_parks() ? (type)sys_to_libc(parked) : (unhooked);                                \
    }

#define HOOK(type, name, parameters, arguments, parked)                                            \
    HOOK_EITHER(type, name, parameters, parked, REAL(name) arguments)

/* HOOK_AS is for a function that takes just what the system call `call` does. */
#define HOOK_ARGUMENTS_(...) __VA_ARGS__
#define HOOK_SYS_CALL_(...) SYS_CALL(__VA_ARGS__)
#define HOOK_AS(type, name, call, parameters, arguments)                                           \
    HOOK(type, name, parameters, arguments,                                                        \
         io_call(&HOOK_SYS_CALL_(call, HOOK_ARGUMENTS_ arguments)))

/* This defines another name for a hook in the same file, such as the 64-bit one. */
#define HOOK_ALIAS(other, name) EXPORT extern typeof(name) other __attribute__((alias(#name)))

/* HOOK_CHECKED defines _FORTIFY_SOURCE's spelling of a call, which first checks the size of the
 * buffer. */
void __chk_fail(void) __attribute__((noreturn, visibility("default")));
#define HOOK_CHECKED(type, name, parameters, fits, call)                                           \
    EXPORT type name parameters                                                                    \
    {                                                                                              \
        if (!(fits))                                                                               \
            __chk_fail();                                                                          \
        return call;                                                                               \
    }

/* Tells the loop that its thread is about to block in libc for this long, or for ever if `duration`
 * is negative. */
void hook_before_sleep(int64_t duration);

/* These symbols have an older version on x86-64 only. */
#ifdef __x86_64__
#define SINCE_X86(version) version
#else
#define SINCE_X86(version) NULL
#endif

#endif
