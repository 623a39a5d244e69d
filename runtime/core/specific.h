/* Few coroutines have a name, keys or scopes, so the memory for those is allocated on first use. */
#ifndef CORE_SPECIFIC_H
#define CORE_SPECIFIC_H

#include "core/routine.h"

int extra_set_name(routine_t *co, const char *name);
/* Returns "" if the coroutine has no name. */
const char *extra_name(const routine_t *co);

/* A label names a coroutine in a message, as in: coroutine 7 "name". */
struct routine_label {
    char text[72];
};
struct routine_label routine_label(const routine_t *co);
struct routine_label label_of(const char *kind, uint64_t id, const char *name);

/* Calls the keys' destructors, which are the program's code, and forgets the values. */
void extra_clear_keys(routine_t *co);
void extra_free(routine_t *co);

/* Returns the coroutine's record of its scopes. That is NULL if memory has run out, which cannot
 * happen with ROUTINE_MAKER. */
struct maker *extra_maker(routine_t *co);

/* The running coroutine's function has returned. This frees its scopes, and so may wait. */
void extra_free_scopes(routine_t *co);

#endif
