#include "launcher/thread/futex.h"

#include "base/clock.h"
#include "base/linux.h"
#include "io/io.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/join.h"
#include "launcher/thread/probe.h"
#include "sync/address.h"

#include <linux/futex.h>

enum { LEAST_CONTROL_BLOCK = 1024 };

/* With no priorities to inherit, this is an ordinary lock whose word names its owner. A word of
 * FUTEX_WAITERS alone says that the lock is being handed to a waiter that has been woken. */
static long pi_lock(uint32_t *word, int flags, const struct timespec *until, bool waits,
                    uint32_t id)
{
    bool woken = false;
    for (uint32_t contended = 0;;) {
        uint32_t state = load_ordered(word), owner = state & FUTEX_TID_MASK;
        bool taken = owner || (state == FUTEX_WAITERS && !woken);
        if (owner == id)
            return -EDEADLK;
        if (taken && !waits)
            return -EAGAIN;
        uint32_t next = state | (taken ? FUTEX_WAITERS : id | contended);
        if (!compare_swap(word, &state, next))
            continue;
        if (!taken)
            return 0;
        long error =
            io_futex(word, FUTEX_WAIT_BITSET | flags, next, until, NULL, FUTEX_BITSET_MATCH_ANY);
        if (error && error != -EAGAIN)
            return error == -EINTR || error == -ERESTART ? -ENTRY_RESTART_ALWAYS : error;
        woken = !error;
        contended = FUTEX_WAITERS;
    }
}

static long pi_unlock(uint32_t *word, int flags, uint32_t id)
{
    if ((load_ordered(word) & FUTEX_TID_MASK) != id)
        return -EPERM;
    store_ordered(word, FUTEX_WAITERS);
    if (address_wake(word, ADDRESS_ANY, 1))
        return 0;
    /* Those who wait in the kernel race for it, since another process may die before its turn. */
    compare_swap(word, &(uint32_t){FUTEX_WAITERS}, 0);
    io_futex(word, FUTEX_WAKE | flags, INT32_MAX, NULL, NULL, 0);
    return 0;
}

static bool can_wait_on(const uint32_t *word, const struct timespec *time)
{
    return probe_optional(time, NULL, sizeof *time) && probe_read(word, sizeof *word);
}

long futex_inherit(const struct sys_call *call, int id)
{
    uint32_t *word = (uint32_t *)call->arg[0];
    int command = (int)call->arg[1] & FUTEX_CMD_MASK, flags = (int)call->arg[1] & ~FUTEX_CMD_MASK;
    if (command == FUTEX_UNLOCK_PI)
        return pi_unlock(word, flags & FUTEX_PRIVATE_FLAG, id);
    return pi_lock(word, flags | (command == FUTEX_LOCK_PI ? FUTEX_CLOCK_REALTIME : 0),
                   (const struct timespec *)call->arg[3], command != FUTEX_TRYLOCK_PI, id);
}

long futex_perform(const struct sys_call *call, int id)
{
    const long *arg = call->arg;
    uint32_t *word = (uint32_t *)arg[0];
    int operation = (int)arg[1];
    const struct timespec *time = (const struct timespec *)arg[3];
    switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        if (!can_wait_on(word, time))
            return -EFAULT;
        /* libc joins a thread without FUTEX_PRIVATE_FLAG. */
        if (!(operation & FUTEX_PRIVATE_FLAG) && is_join_word(word))
            operation |= FUTEX_PRIVATE_FLAG;
        break;
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
        return can_wait_on(word, time) ? futex_inherit(call, id) : -EFAULT;
    case FUTEX_TRYLOCK_PI:
    case FUTEX_UNLOCK_PI:
        return can_wait_on(word, NULL) ? futex_inherit(call, id) : -EFAULT;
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
    return carrier_self->bound ? sys_make(call) : 0;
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

/* A program may leave any rubbish as its robust list. A probe would need our fault handler, which a
 * dying or dissolved process lacks, so this has the kernel read the word. */
static bool is_readable(const struct thread *thread, const void *word)
{
    /* libc's own list starts in the thread's control block, and is empty as a rule. */
    if ((uintptr_t)word - (uintptr_t)thread->tls < LEAST_CONTROL_BLOCK)
        return true;
    long result = sys(futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0);
    return result >= 0 || result == -EAGAIN;
}

static void robust_release(const struct thread *thread, struct robust_list *entry)
{
    uint32_t *word = (uint32_t *)((char *)entry + thread->robust_list->futex_offset);
    if (!is_readable(thread, word))
        return;
    uint32_t state = load_ordered(word);
    uint32_t lent_id = thread->own ? thread->own->id : thread->id;
    while ((state & FUTEX_TID_MASK) == (uint32_t)thread->id ||
           (state & FUTEX_TID_MASK) == lent_id) {
        if (compare_swap(word, &state, (state & FUTEX_WAITERS) | FUTEX_OWNER_DIED)) {
            io_futex(word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
            return;
        }
    }
}

void robust_list_release(const struct thread *thread)
{
    struct robust_list_head *head = thread->robust_list;
    if (!head || !is_readable(thread, head) || !is_readable(thread, &head->list_op_pending))
        return;
    struct robust_list *entry = untagged(head->list.next),
                       *pending = untagged(head->list_op_pending);
    for (int left = ROBUST_LIST_LIMIT; left && entry && entry != &head->list; left--) {
        if (!is_readable(thread, entry))
            return;
        struct robust_list *next = untagged(entry->next);
        robust_release(thread, entry);
        entry = next;
    }
    if (pending)
        robust_release(thread, pending);
}
