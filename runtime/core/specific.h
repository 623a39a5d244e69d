/* What few coroutines have, so that it is allocated on first use: a name and keys. */
#ifndef CORE_SPECIFIC_H
#define CORE_SPECIFIC_H

#include "core/routine.h"

int extra_set_name(routine_t *co, const char *name);
/* "" if it has none. */
const char *extra_name(const routine_t *co);

/* "coroutine 7 "name"", for a message. */
struct routine_label {
    char text[72];
};
struct routine_label routine_label(const routine_t *co);

/* Calls the keys' destructors, which are the program's code, and forgets the values. */
void extra_clear_keys(routine_t *co);
void extra_free(routine_t *co);

#endif
