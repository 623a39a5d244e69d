/* All kernel threads of the library's own start here: helpers, workers and the watchdog. */
#ifndef BASE_KTHREAD_H
#define BASE_KTHREAD_H

#include "base/compiler.h"

#include <pthread.h>

/* A helper is detached and starts with every signal blocked. A worker inherits the signal mask, and
 * is joined through `thread`. Returns 0 or an errno value. */
enum kthread_kind { KTHREAD_HELPER, KTHREAD_WORKER };
int kthread_start(enum kthread_kind kind, void *(*fn)(void *), void *arg, pthread_t *thread);

/* Sleeps while *word == value, until a wake or `deadline`. May return early. */
void kthread_sleep(uint32_t *word, uint32_t value, int64_t deadline);
void kthread_wake(uint32_t *word);

#endif
