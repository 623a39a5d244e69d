/* The pool is the runtime's memory, and memory_lock guards it. It is not malloc's, since we can be
 * entered from inside malloc. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <stddef.h>

/* The block is aligned to 16 bytes, and to any power of two up to a page that divides `size`.
 * Returns NULL if memory has run out. */
void *pool_alloc(size_t size);
void *pool_zalloc(size_t size);

/* `size` is the one that was asked for, or pool_round of it. NULL is ignored. */
void pool_free(void *memory, size_t size);

/* Moves the block to a larger one whose new bytes are zero. On failure the old one stays. */
void *pool_grow(void *memory, size_t old_size, size_t new_size);

/* Returns how many bytes a request for `size` really gets. */
size_t pool_round(size_t size);

#endif
