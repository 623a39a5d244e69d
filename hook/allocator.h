/* This file recognises the code of an allocator that has replaced libc's. libc's allocator calls no
 * hook. */
#ifndef HOOK_ALLOCATOR_H
#define HOOK_ALLOCATOR_H

#include "base/object.h"

/* Says whether the object is an allocator, or has one built in. Call it before allocator_contains.
 */
bool allocator_find(const struct object *object);

/* Says whether a frame at `pc` in `object` shows that the allocator has been entered. */
bool allocator_contains(const struct object *object, uintptr_t pc);

#endif
