/* The Makefile preprocesses this file. A line that starts with "obstacle:" says why the compiler's
 * target is not supported. */
#include <features.h>

// clang-format off
#if !defined(__linux__) || !defined(__LP64__) || !(defined(__x86_64__) || defined(__aarch64__))
obstacle: corun needs Linux on x86-64 or ARM64
#elif !defined(__GLIBC__)
obstacle: corun needs glibc; musl and other C libraries are not supported
#elif !__GLIBC_PREREQ(2, 34)
obstacle: corun needs glibc 2.34 or later
#elif defined(__clang__) ? __clang_major__ < 18 : __GNUC__ < 14
obstacle: corun is written in C23, and needs gcc 14 or clang 18, or later; CC=... chooses the compiler
#else
#include <linux/version.h>
#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 10, 0)
obstacle: corun needs the headers of Linux 5.10 or later
#endif
#endif
