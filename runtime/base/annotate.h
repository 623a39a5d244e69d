/* This file tells AddressSanitizer and valgrind about our stacks. Both are found at run time, so
 * that they work with the ordinary installed library. Without them, every call here does nothing.
 */
#ifndef BASE_ANNOTATE_H
#define BASE_ANNOTATE_H

#include "base/compiler.h"

/* This marks a function whose locals must be on the real stack, or that reads other functions'
 * frames. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread")))

bool annotate_active(void);
/* Returns whether LeakSanitizer is present, as part of AddressSanitizer or on its own. */
bool annotate_leak_sanitizer(void);
bool annotate_under_valgrind(void);

/* These add and remove memory of ours in which the leak checker must look for pointers. */
void annotate_root(const void *memory, size_t size);
void annotate_unroot(const void *memory, size_t size);

/* Says that the memory's contents are dead: a pointer left there must not hide a leak. */
void annotate_discard(void *memory, size_t size);

/* Returns an id for annotate_stack_gone. */
unsigned annotate_stack_new(const char *low, size_t size);
void annotate_stack_gone(const char *low, size_t size, unsigned id);

/* Forgets the red zones of frames that never returned. */
void annotate_unpoison(const char *memory, size_t size);

/* The stack from `low` to `top` has new frames from `sp` up; forget what was known of the old. */
void annotate_stack_reuse(const char *low, const char *sp, const char *top);

/* These come before and after a switch. `fake_stack` is NULL when leaving for good, and when
 * arriving for the first time. The second is false if no tool follows switches. */
void annotate_switch_begin(void **fake_stack, const void *low, size_t size);
bool annotate_switch_end(void *fake_stack);

/* Gives the stack that AddressSanitizer takes the thread to be on. */
void annotate_stack_bounds(const void **low, size_t *size);

/* With detect_stack_use_after_return, locals live in frames on a fake stack. This returns the
 * running coroutine's, or NULL. */
void *annotate_fake_stack(void);
/* Returns whether `address` is in one of its live frames, and that frame's bounds. */
bool annotate_fake_frame(void *fake_stack, void *address, const char **low, const char **high);
/* Frees a suspended coroutine's. NULL is ignored. */
void annotate_fake_stack_free(void *fake_stack);

/* Copies frames off a stack and back, with their red zones. The buffer needs annotate_saved_size
 * bytes. */
size_t annotate_saved_size(size_t size);
void annotate_frames_save(char *buffer, const char *sp, size_t size);
void annotate_frames_restore(char *sp, const char *buffer, size_t size);

#endif
