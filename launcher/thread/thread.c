/* The table of the program's threads. */
#include "launcher/thread/thread.h"

#include "base/pool.h"
#include "launcher/thread/carrier.h"

enum { MAX_THREADS = 1 << 22 };

struct threads threads;
THREAD_LOCAL struct thread *thread_self;
THREAD_LOCAL const struct thread_client *thread_client;
THREAD_LOCAL bool entry_outside;
THREAD_LOCAL int entry_attention;
THREAD_LOCAL struct entry_room entry_room;

struct thread_ids thread_ids;

void threads_reset(void)
{
    threads = (struct threads){.process_id = (int)sys(getpid, 0)};
    /* Locks in shared memory name their owner, so two processes should not invent the same ids. */
    thread_ids =
        (struct thread_ids){.last = THREAD_ID_FIRST + threads.process_id * 2654435761U %
                                                          (THREAD_ID_LIMIT - THREAD_ID_FIRST)};
}

static struct thread **bucket_of(int id)
{
    return &thread_ids.buckets[id & (thread_ids.bucket_count - 1)];
}

struct thread *thread_find(int id)
{
    struct thread *thread = *bucket_of(id);
    while (thread && thread->id != id)
        thread = thread->next;
    return thread;
}

struct thread *thread_lock(int id)
{
    spin_take(&threads.lock);
    struct thread *thread = id ? thread_find(id) : thread_self;
    if (!thread)
        spin_drop(&threads.lock);
    return thread;
}

static void id_insert(struct thread *thread)
{
    thread->next = *bucket_of(thread->id);
    *bucket_of(thread->id) = thread;
}

static bool ids_grow(void)
{
    size_t old_count = thread_ids.bucket_count, count = max_of(2 * old_count, 64);
    struct thread **old = thread_ids.buckets, **buckets = pool_zalloc(count * sizeof *buckets);
    if (!buckets)
        return false;
    thread_ids.buckets = buckets;
    thread_ids.bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (struct thread *thread = old[i], *next; thread; thread = next) {
            next = thread->next;
            id_insert(thread);
        }
    }
    pool_free(old, old_count * sizeof *old);
    return true;
}

bool thread_enrol(struct thread *thread)
{
    if (threads.count == MAX_THREADS || (threads.count >= thread_ids.bucket_count && !ids_grow()))
        return false;
    while (!thread->id) {
        thread_ids.last =
            thread_ids.last + 1 < THREAD_ID_LIMIT ? thread_ids.last + 1 : THREAD_ID_FIRST + 1;
        thread->id = thread_find(thread_ids.last) ? 0 : thread_ids.last;
    }
    id_insert(thread);
    list_push(&threads.all, &thread->link);
    counter_add(&threads.count, 1);
    counter_add(&threads.ordinary, !thread->apart);
    return true;
}

bool thread_set_apart(struct thread *thread)
{
    if (thread->apart)
        return false;
    store_relaxed(&thread->apart, true);
    counter_add(&threads.ordinary, -1);
    return !threads.ordinary;
}

void thread_withdraw(struct thread *thread)
{
    list_remove(&threads.all, &thread->link);
    counter_add(&threads.count, -1);
    if (threads.leader == thread)
        store_relaxed(&threads.leader, NULL);
}

void thread_forget(struct thread *thread)
{
    struct thread **at = bucket_of(thread->id);
    while (*at != thread)
        at = &(*at)->next;
    *at = thread->next;
}

int thread_kernel_id(long id)
{
    struct thread *thread = (int)id > THREAD_ID_FIRST ? thread_lock((int)id) : NULL;
    if (!thread)
        return (int)id;
    int kernel_id = (thread->own ? thread->own : load_relaxed(&carrier_monitor))->id;
    spin_drop(&threads.lock);
    return kernel_id ? kernel_id : threads.process_id;
}

int thread_bound_to(int kernel_id)
{
    int id = 0;
    spin_take(&threads.lock);
    list_for_each(link, &threads.all) {
        const struct thread *thread = container_of(link, struct thread, link);
        id = thread->own && thread->own->id == kernel_id ? thread->id : id;
    }
    spin_drop(&threads.lock);
    return id;
}
