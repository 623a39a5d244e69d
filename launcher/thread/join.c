#include "launcher/thread/join.h"

#include "sync/address.h"

#include <string.h>
#include <sys/prctl.h>

enum { BUCKET_BITS = 12, PAGE = 4096 };

/* The threads by their words. threads.lock guards the table. */
static struct thread *buckets[1 << BUCKET_BITS];
static bool first_is_unknown;

static struct thread **bucket_of(const uint32_t *word)
{
    return &buckets[address_hash(word) >> (64 - BUCKET_BITS)];
}

/* The caller holds threads.lock. */
static void word_replace(struct thread *thread, uint32_t *word)
{
    if (thread->clear_id) {
        struct thread **at = bucket_of(thread->clear_id);
        while (*at != thread)
            at = &(*at)->next_by_word;
        *at = thread->next_by_word;
    }
    if ((thread->clear_id = word)) {
        thread->next_by_word = *bucket_of(word);
        *bucket_of(word) = thread;
    }
}

void join_word_set(struct thread *thread, uint32_t *word)
{
    spin_take(&threads.lock);
    word_replace(thread, word);
    spin_drop(&threads.lock);
}

void join_adopt(struct thread *first)
{
    uint32_t *word = NULL;
    memset(buckets, 0, sizeof buckets);
    first_is_unknown = sys(prctl, PR_GET_TID_ADDRESS, &word) != 0;
    join_word_set(first, word);
}

void join_word_give(struct thread *thread, struct thread *parent, uint32_t *word)
{
    join_word_set(thread, word);
    /* A kernel without CONFIG_CHECKPOINT_RESTORE does not tell the first thread's word. libc has it
     * at the same place in every thread's control block. */
    size_t offset = (uintptr_t)word - (uintptr_t)thread->tls;
    if (first_is_unknown && !parent->clear_id && parent->id == threads.process_id && offset < PAGE)
        join_word_set(parent, (uint32_t *)(parent->tls + offset));
}

bool is_join_word(const uint32_t *word)
{
    spin_take(&threads.lock);
    const struct thread *thread = *bucket_of(word);
    while (thread && thread->clear_id != word)
        thread = thread->next_by_word;
    spin_drop(&threads.lock);
    return thread;
}

void join_release(struct thread *thread)
{
    uint32_t *word = thread->clear_id;
    if (!word)
        return;
    /* A waiter that no longer finds the word in the table must find it cleared. */
    spin_take(&threads.lock);
    store_ordered(word, 0);
    word_replace(thread, NULL);
    spin_drop(&threads.lock);
    address_wake(word, ADDRESS_ANY, 1);
}
