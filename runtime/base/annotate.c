#include "base/annotate.h"

#define WEAK __attribute__((weak, visibility("default")))
WEAK void __sanitizer_start_switch_fiber(void **fake_stack, const void *low, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *fake_stack, const void **low, size_t *size);
WEAK void __asan_unpoison_memory_region(const volatile void *memory, size_t size);
WEAK void __asan_get_shadow_mapping(size_t *scale, size_t *offset);
WEAK void *__asan_get_current_fake_stack(void);
WEAK void *__asan_addr_is_in_fake_stack(void *fake_stack, void *address, void **low, void **high);
WEAK void __lsan_register_root_region(const void *memory, size_t size);
WEAK void __lsan_unregister_root_region(const void *memory, size_t size);

enum { RED_ZONE = 128, BYTES_PER_SHADOW_BYTE = 8 };

/* These are valgrind's client requests. Their numbers and the marker instructions are its stable
 * ABI. */
enum {
    VALGRIND_RUNNING = 0x1001,
    VALGRIND_STACK_REGISTER = 0x1501,
    VALGRIND_STACK_DEREGISTER = 0x1502,
    VALGRIND_MAKE_UNDEFINED = ('M' << 24 | 'C' << 16) + 1,
};

static UNCHECKED uintptr_t valgrind_request(uintptr_t request, uintptr_t first, uintptr_t second)
{
    volatile uintptr_t words[6] = {request, first, second};
#ifdef __x86_64__
    uintptr_t answer = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
                     "xchgq %%rbx, %%rbx"
                     : "+d"(answer)
                     : "a"(words)
                     : "cc", "memory");
#else
    register uintptr_t answer __asm__("x3") = 0;
    register volatile uintptr_t *block __asm__("x4") = words;
    __asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61;"
                     "orr x10, x10, x10"
                     : "+r"(answer)
                     : "r"(block)
                     : "cc", "memory");
#endif
    return answer;
}

bool annotate_under_valgrind(void)
{
    return valgrind_request(VALGRIND_RUNNING, 0, 0);
}

bool annotate_leak_sanitizer(void)
{
    return __lsan_register_root_region || __asan_get_shadow_mapping;
}

bool annotate_active(void)
{
#ifdef UNDER_TSAN
    return true;
#else
    return annotate_leak_sanitizer() || annotate_under_valgrind();
#endif
}

void annotate_root(const void *memory, size_t size)
{
    if (__lsan_register_root_region)
        __lsan_register_root_region(memory, size);
}

void annotate_unroot(const void *memory, size_t size)
{
    if (__lsan_unregister_root_region)
        __lsan_unregister_root_region(memory, size);
}

void annotate_unpoison(const char *memory, size_t size)
{
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(memory, size);
}

UNCHECKED void annotate_discard(void *memory, size_t size)
{
    if (__lsan_register_root_region)
        for (size_t i = 0; i < size / sizeof(long); i++)
            ((volatile long *)memory)[i] = 0;
    valgrind_request(VALGRIND_MAKE_UNDEFINED, (uintptr_t)memory, size);
}

unsigned annotate_stack_new(const char *low, size_t size)
{
    return valgrind_request(VALGRIND_STACK_REGISTER, (uintptr_t)low, (uintptr_t)low + size);
}

void annotate_stack_gone(const char *low, size_t size, unsigned id)
{
    annotate_unpoison(low, size);
    valgrind_request(VALGRIND_STACK_DEREGISTER, id, 0);
}

void annotate_stack_reuse(const char *low, const char *sp, const char *top)
{
    annotate_unpoison(low, top - low);
    valgrind_request(VALGRIND_MAKE_UNDEFINED, (uintptr_t)sp - RED_ZONE, top - sp + RED_ZONE);
}

UNCHECKED void annotate_switch_begin(void **fake_stack, const void *low, size_t size)
{
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(fake_stack, low, size);
}

UNCHECKED bool annotate_switch_end(void *fake_stack)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
    return __sanitizer_finish_switch_fiber;
}

/* Only a switch gives the bounds, and only leaving for good frees a fake stack. So this claims to
 * switch to `fake_stack` and to end there, while it stays where it is. */
static UNCHECKED void feign_visit(void *fake_stack, const void **low, size_t *size)
{
    void *own = NULL;
    __sanitizer_start_switch_fiber(&own, NULL, 0);
    __sanitizer_finish_switch_fiber(fake_stack, low, size);
    __sanitizer_start_switch_fiber(NULL, *low, *size);
    __sanitizer_finish_switch_fiber(own, NULL, NULL);
}

void annotate_stack_bounds(const void **low, size_t *size)
{
    if (__sanitizer_start_switch_fiber)
        feign_visit(NULL, low, size);
}

void *annotate_fake_stack(void)
{
    return __asan_get_current_fake_stack ? __asan_get_current_fake_stack() : NULL;
}

bool annotate_fake_frame(void *fake_stack, void *address, const char **low, const char **high)
{
    return __asan_addr_is_in_fake_stack(fake_stack, address, (void **)low, (void **)high);
}

void annotate_fake_stack_free(void *fake_stack)
{
    const void *low;
    size_t size;
    if (fake_stack)
        feign_visit(fake_stack, &low, &size);
}

size_t annotate_saved_size(size_t size)
{
    return __asan_get_shadow_mapping ? size + size / BYTES_PER_SHADOW_BYTE : size;
}

/* volatile keeps this from becoming memcpy, which a sanitizer would check. */
static UNCHECKED void copy_unchecked(volatile char *to, const volatile char *from, size_t size)
{
    size_t i = 0;
    if (((uintptr_t)to | (uintptr_t)from) % sizeof(long) == 0)
        for (; i + sizeof(long) <= size; i += sizeof(long))
            *(volatile long *)(to + i) = *(const volatile long *)(from + i);
    for (; i < size; i++)
        to[i] = from[i];
}

static char *shadow_of(const char *memory)
{
    size_t scale, offset;
    __asan_get_shadow_mapping(&scale, &offset);
    return (char *)(((uintptr_t)memory >> scale) + offset);
}

void annotate_frames_save(char *buffer, const char *sp, size_t size)
{
    copy_unchecked(buffer, sp, size);
    if (__asan_get_shadow_mapping)
        copy_unchecked(buffer + size, shadow_of(sp), size / BYTES_PER_SHADOW_BYTE);
}

void annotate_frames_restore(char *sp, const char *buffer, size_t size)
{
    copy_unchecked(sp, buffer, size);
    if (__asan_get_shadow_mapping)
        copy_unchecked(shadow_of(sp), buffer + size, size / BYTES_PER_SHADOW_BYTE);
}
