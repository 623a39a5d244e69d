/* These tell the sanitizers and valgrind about each coroutine. The core calls them only if
 * annotate_active is true. */
#ifndef CORE_SANITIZER_H
#define CORE_SANITIZER_H

#include "core/routine.h"

void sanitizer_begin(env_t *env);
void sanitizer_end(env_t *env);

/* These come before and after a switch. `from` is NULL when the caller has ended. */
void sanitizer_depart(env_t *env, routine_t *from, routine_t *to);
void sanitizer_arrive(routine_t *co);

/* Stands in for share_occupy. */
void sanitizer_occupy(struct coctx *ctx);

/* The coroutine's frames will never run again. */
void sanitizer_forget(env_t *env, routine_t *co);

#endif
