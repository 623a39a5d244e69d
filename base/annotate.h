/* Tells AddressSanitizer and valgrind about our stacks. Both are found at run time, so that they
 * work with the ordinary installed library. Without them, every call here does nothing. */
#ifndef BASE_ANNOTATE_H
#define BASE_ANNOTATE_H

#include "base/compiler.h"

bool annotate_active(void);
bool annotate_under_valgrind(void);

/* Memory of ours in which the leak checker must look for pointers. */
void annotate_root(const void *memory, size_t size);
void annotate_unroot(const void *memory, size_t size);

/* Returns an id for annotate_stack_gone. */
unsigned annotate_stack_new(const char *low, size_t size);
void annotate_stack_gone(const char *low, size_t size, unsigned id);

/* Forgets the red zones of frames that never returned. */
void annotate_unpoison(const char *memory, size_t size);

/* The stack from `low` to `top` has new frames from `sp` up; forget what was known of the old. */
void annotate_stack_reuse(const char *low, const char *sp, const char *top);

/* Around a switch. `fake_stack` is NULL when leaving for good, and when arriving for the first
 * time. */
void annotate_switch_begin(void **fake_stack, const void *low, size_t size);
void annotate_switch_end(void *fake_stack, const void **old_low, size_t *old_size);

/* Copies frames off a stack and back, with their red zones. The buffer needs annotate_saved_size
 * bytes. */
size_t annotate_saved_size(size_t size);
void annotate_frames_save(char *buffer, const char *sp, size_t size);
void annotate_frames_restore(char *sp, const char *buffer, size_t size);

#endif
