#include "launcher/thread/futex.h"

#include "base/clock.h"
#include "base/linux.h"
#include "io/io.h"

#include <linux/futex.h>

bool futex_inherits_priority;

/* libc waits without FUTEX_PRIVATE_FLAG for the word that holds a thread's id until it ends. */
static bool is_join(const uint32_t *word, uint32_t value)
{
    spin_take(&threads.lock);
    const struct thread *thread = thread_find((int)value);
    bool join = thread && thread->clear_id == word;
    spin_drop(&threads.lock);
    return join;
}

/* With no priorities to inherit, this is an ordinary lock whose word names its owner. */
static long pi_lock(uint32_t *word, int flags, const struct timespec *until, bool waits)
{
    uint32_t id = thread_self->id;
    for (uint32_t contended = 0;;) {
        uint32_t state = load_ordered(word), owner = state & FUTEX_TID_MASK;
        if (owner == id)
            return -EDEADLK;
        if (owner && !waits)
            return -EAGAIN;
        uint32_t next = state | (owner ? FUTEX_WAITERS : id | contended);
        if (!compare_swap(word, &state, next))
            continue;
        if (!owner)
            return 0;
        long error =
            io_futex(word, FUTEX_WAIT_BITSET | flags, next, until, NULL, FUTEX_BITSET_MATCH_ANY);
        if (error && error != -EAGAIN)
            return error == -EINTR || error == -ERESTART ? -ENTRY_RESTART_ALWAYS : error;
        contended = FUTEX_WAITERS;
    }
}

static long pi_unlock(uint32_t *word, int flags)
{
    if ((load_ordered(word) & FUTEX_TID_MASK) != (uint32_t)thread_self->id)
        return -EPERM;
    store_ordered(word, 0);
    io_futex(word, FUTEX_WAKE | flags, INT32_MAX, NULL, NULL, 0);
    return 0;
}

long futex_call(struct sys_call *call)
{
    const long *arg = call->arg;
    uint32_t *word = (uint32_t *)arg[0];
    int operation = (int)arg[1], private = operation & FUTEX_PRIVATE_FLAG;
    const struct timespec *time = (const struct timespec *)arg[3];
    switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        if (!private && is_join(word, arg[2]))
            operation |= FUTEX_PRIVATE_FLAG;
        break;
    case FUTEX_LOCK_PI:
        operation |= FUTEX_CLOCK_REALTIME;
        /* fallthrough */
    case FUTEX_LOCK_PI2:
    case FUTEX_TRYLOCK_PI:
        store_relaxed(&futex_inherits_priority, true);
        return pi_lock(word, operation & ~FUTEX_CMD_MASK, time,
                       (operation & FUTEX_CMD_MASK) != FUTEX_TRYLOCK_PI);
    case FUTEX_UNLOCK_PI:
        store_relaxed(&futex_inherits_priority, true);
        return pi_unlock(word, private);
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_CMP_REQUEUE_PI:
        return -ENOSYS;
    default:
        break;
    }
    return io_futex(word, operation, arg[2], time, (uint32_t *)arg[4], arg[5]);
}

long set_robust_list_call(struct sys_call *call)
{
    if (call->arg[1] != sizeof(struct robust_list_head))
        return -EINVAL;
    thread_self->robust_list = (struct robust_list_head *)call->arg[0];
    return 0;
}

long get_robust_list_call(struct sys_call *call)
{
    const long *arg = call->arg;
    struct thread *thread = thread_lock((int)arg[0]);
    if (!thread)
        return sys_make(call);
    struct robust_list_head *head = thread->robust_list;
    spin_drop(&threads.lock);
    long error = sys(get_robust_list, 0, arg[1], arg[2]);
    if (!error)
        *(struct robust_list_head **)arg[1] = head;
    return error;
}

/* The low bit of a link says that the mutex inherits priority. */
static struct robust_list *untagged(struct robust_list *entry)
{
    return (struct robust_list *)((uintptr_t)entry & ~(uintptr_t)1);
}

static void robust_release(const struct thread *thread, struct robust_list *entry)
{
    uint32_t *word = (uint32_t *)((char *)entry + thread->robust_list->futex_offset);
    uint32_t state = load_ordered(word);
    while ((state & FUTEX_TID_MASK) == (uint32_t)thread->id) {
        if (compare_swap(word, &state, (state & FUTEX_WAITERS) | FUTEX_OWNER_DIED)) {
            io_futex(word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
            return;
        }
    }
}

void robust_list_release(const struct thread *thread)
{
    struct robust_list_head *head = thread->robust_list;
    if (!head)
        return;
    struct robust_list *entry = untagged(head->list.next),
                       *pending = untagged(head->list_op_pending);
    for (int left = ROBUST_LIST_LIMIT; left && entry && entry != &head->list; left--) {
        struct robust_list *next = untagged(entry->next);
        robust_release(thread, entry);
        entry = next;
    }
    if (pending)
        robust_release(thread, pending);
}
