/* The memory below a stack pointer is dead only if the program has not switched stacks: it may be
 * running a fiber or a signal handler in a local array, with suspended frames below that. This file
 * tells the two apart, from the chain of calls of a flow that is not running. It takes no lock. */
#ifndef BASE_CALL_CHAIN_H
#define BASE_CALL_CHAIN_H

#include "base/unwind.h"

enum { RULE_CACHE_BITS = 8 };

/* This starts zeroed. It holds only for frames that were live at that time, since objects come and
 * go. */
struct rule_cache {
    unsigned count;
    struct cached_rule {
        uintptr_t pc;
        struct rule rule;
    } entries[1 << RULE_CACHE_BITS];
};

/* Moves to the caller's frame, and reads only the stack from frame->sp to `top`. Returns false if
 * the caller is not known, or if the frame's function could have switched stacks. */
bool call_chain_step(struct rule_cache *cache, struct frame *frame, const void *top);

/* Returns whether such steps lead from `frame` to the outermost frame, which began at `top`. */
bool call_chain_is_whole(struct rule_cache *cache, struct frame frame, const void *top);

#endif
