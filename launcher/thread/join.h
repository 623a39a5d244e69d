/* The word that is cleared when a thread ends: CLONE_CHILD_CLEARTID and set_tid_address. libc joins
 * a thread by waiting on it. What the word holds until then is libc's own affair. */
#ifndef LAUNCHER_THREAD_JOIN_H
#define LAUNCHER_THREAD_JOIN_H

#include "launcher/thread/thread.h"

/* Forgets every word, and takes over the one that the caller has given the kernel. */
void join_adopt(struct thread *first);

/* Sets the thread's word, which may be NULL. This takes threads.lock. */
void join_word_set(struct thread *thread, uint32_t *word);

/* Does the same for a thread that `parent` is making. */
void join_word_give(struct thread *thread, struct thread *parent, uint32_t *word);

bool is_join_word(const uint32_t *word);

/* Clears the word of a thread that has ended, and wakes its joiner. */
void join_release(struct thread *thread);

#endif
