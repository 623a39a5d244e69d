#ifndef BASE_COMPILER_H
#define BASE_COMPILER_H

#include <stddef.h>
#include <stdint.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
/* This marks a signal handler that ThreadSanitizer does not know of, or a reader of the fields of
 * libc's locks. */
#define NO_TSAN __attribute__((no_sanitize("thread")))
#define EXPORT __attribute__((visibility("default")))
/* Lets other files reach a variable directly, not through the global offset table. */
#define INTERNAL __attribute__((visibility("hidden")))
/* The other TLS models may call malloc. */
#define THREAD_LOCAL thread_local __attribute__((tls_model("initial-exec")))

#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define count_of(array) (sizeof(array) / sizeof((array)[0]))
#define min_of(a, b) ((a) < (b) ? (a) : (b))
#define max_of(a, b) ((a) > (b) ? (a) : (b))

/* These atomics work on plain fields, so that an object can be set up with plain stores. */
#define load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define load_ordered(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define store_relaxed(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#define store_release(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define store_ordered(p, v) __atomic_store_n(p, v, __ATOMIC_SEQ_CST)
#define exchange(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
#define fetch_add(p, v) __atomic_fetch_add(p, v, __ATOMIC_SEQ_CST)
#define fetch_or(p, v) __atomic_fetch_or(p, v, __ATOMIC_SEQ_CST)
#define fetch_and(p, v) __atomic_fetch_and(p, v, __ATOMIC_SEQ_CST)
#define compare_swap(p, expected, v)                                                               \
    __atomic_compare_exchange_n(p, expected, v, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
#define compiler_fence() __atomic_signal_fence(__ATOMIC_SEQ_CST)
/* Adds to a counter that one thread writes and others read. */
#define counter_add(p, n) store_relaxed(p, *(p) + (n))

#if __has_feature(thread_sanitizer)
#define UNDER_TSAN 1
#endif

/* Does counter_add(counter, 1) as one instruction, where the compiler would use three. */
INLINE void counter_step(uint64_t *counter) // NOLINT(readability-non-const-parameter)
{
#if defined(__x86_64__) && !defined(UNDER_TSAN)
    __asm__("incq %0" : "+m"(*counter));
#else
    counter_add(counter, 1);
#endif
}

INLINE size_t round_up(size_t size, size_t power_of_two)
{
    return (size + power_of_two - 1) & ~(power_of_two - 1);
}

/* Returns the smallest n with 2^n >= value, for value >= 2. */
INLINE unsigned log2_ceiling(size_t value)
{
    return 64 - __builtin_clzl(value - 1);
}

INLINE void cpu_relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

#endif
