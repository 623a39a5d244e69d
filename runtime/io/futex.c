/* This file runs futex(2) on the address queues. A word that another process can reach must still
 * go to the kernel. */
#include "base/linux.h"
#include "core/handler.h"
#include "core/wait.h"
#include "io/helper.h"
#include "io/io.h"
#include "sync/address.h"

#include <fcntl.h>
#include <linux/futex.h>

/* Programs often leave out FUTEX_PRIVATE_FLAG for ordinary memory. If in doubt, the answer is no.
 */
static bool memory_is_private(const uint32_t *word)
{
    const uint64_t present = 1ULL << 63, file_or_shared = 1ULL << 61;
    uint64_t page = 0;
    long fd = sys(openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        sys(pread64, fd, &page, sizeof page, (uintptr_t)word / sys_page_size() * sizeof page);
        sys(close, fd);
    }
    return page & present && !(page & file_or_shared);
}

static long futex_wait(const struct sys_call *call, uint32_t mask)
{
    uint32_t *word = (uint32_t *)call->arg[0], value = call->arg[2];
    int operation = (int)call->arg[1];
    const struct timespec *timeout = (const struct timespec *)call->arg[3];
    if (!mask || (timeout && !timespec_valid(timeout)))
        return -EINVAL;
    if (load_ordered(word) != value)
        return -EAGAIN;
    long result;
    if (operation & FUTEX_PRIVATE_FLAG || memory_is_private(word)) {
        clockid_t clock = operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
        bool absolute = timeout && (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
        int64_t deadline = absolute ? deadline_at(clock, timeout) : io_deadline(timeout);
        result = -address_wait(env_peek(), word, value, mask, "futex", max_of(deadline, 1));
    } else {
        result = helper_call(LANE_ENDLESS, "futex", call, 0);
    }
    return result == -EINTR || result == -ERESTART ? (timeout ? -EINTR : -ERESTART) : result;
}

/* Wakes parked waiters, and returns how many are known to have been woken. */
static int parked_wake(uint32_t *word, uint32_t mask, int count)
{
    if (likely(!handler_depth))
        return address_wake(word, mask, count);
    address_wake_later(word);
    return 0;
}

/* This follows the kernel's requeue. A signal handler wakes the waiters that it cannot move. */
static int parked_requeue(uint32_t *from, uint32_t *to, int wakes, int moves)
{
    int woken = parked_wake(from, ADDRESS_ANY, wakes);
    return handler_depth ? woken : woken + address_requeue(from, to, moves);
}

static long futex_wake(uint32_t *word, int private, uint32_t mask, int count)
{
    if (!mask)
        return -EINVAL;
    count = max_of(count, 1);
    int woken = parked_wake(word, mask, count);
    if (woken == count || (private && all_calls_are_seen()))
        return woken;
    long more = sys(futex, word, FUTEX_WAKE_BITSET | private, count - woken, NULL, NULL, mask);
    return more < 0 && !woken ? more : woken + max_of(more, 0);
}

long io_futex(uint32_t *word, int operation, uint32_t value, const struct timespec *timeout,
              uint32_t *word2, uint32_t value3)
{
    struct sys_call call = SYS_CALL(futex, word, operation, value, timeout, word2, value3);
    int private = operation & FUTEX_PRIVATE_FLAG;
    if (!word || (uintptr_t)word % sizeof *word)
        return sys_make(&call);
    switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
        return io_parks() ? futex_wait(&call, ADDRESS_ANY) : host_make(&call);
    case FUTEX_WAIT_BITSET:
        return io_parks() ? futex_wait(&call, value3) : host_make(&call);
    case FUTEX_WAKE:
        return futex_wake(word, private, ADDRESS_ANY, (int)value);
    case FUTEX_WAKE_BITSET:
        return futex_wake(word, private, value3, (int)value);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE: {
        /* The kernel checks the arguments and the value, and moves its own waiters. */
        long count = sys_make(&call);
        return count < 0 ? count
                         : count + parked_requeue(word, word2, (int)value, (int)(intptr_t)timeout);
    }
    case FUTEX_WAKE_OP: {
        /* The kernel does the arithmetic, but does not say how the comparison went. A wake too many
         * is always allowed. */
        long count = sys_make(&call);
        if (count >= 0)
            count += parked_wake(word, ADDRESS_ANY, max_of((int)value, 1)) +
                     parked_wake(word2, ADDRESS_ANY, max_of((int)(intptr_t)timeout, 1));
        return count;
    }
    default:
        return host_make(&call);
    }
}

/* == The kernel sees each call of Linux 5.16 and 6.7 first, and checks its arguments. == */

/* This is the kernel's struct futex_waitv, which older headers lack. */
struct futex_entry {
    uint64_t value, address;
    uint32_t flags, reserved;
};

static uint32_t *entry_word(const struct futex_entry *entry)
{
    return (uint32_t *)(uintptr_t)entry->address;
}

/* Returns the index of the word that was woken, or an error. */
static long entries_park(env_t *env, const struct futex_entry *entries, size_t count, uint32_t mask,
                         int64_t deadline)
{
    routine_t *co = env->current;
    struct waiter *waiters = wait_scratch(co, count * sizeof *waiters);
    int error = waiters ? wait_begin(env, "futex", max_of(deadline, 1)) : ENOMEM;
    if (error)
        return -error;
    wait_on_many(co, waiters, count);
    for (size_t i = 0; i < count && !error; i++) {
        if (!address_enlist_waiter(env, entry_word(&entries[i]), mask, &waiters[i]))
            error = ENOMEM;
        else if (load_ordered(entry_word(&entries[i])) != entries[i].value)
            error = EAGAIN;
    }
    if (error && wait_retract(env))
        return -error;
    error = wait_park(env);
    for (size_t i = 0; i < count; i++)
        if (waiter_won(&waiters[i]))
            return (long)i;
    return -error;
}

/* futex_wait and futex_waitv end their arguments with an absolute time and its clock. */
static long entries_wait(const struct sys_call *call, int time_at,
                         const struct futex_entry *entries, size_t count, uint32_t mask)
{
    const struct timespec *until = (const struct timespec *)call->arg[time_at];
    if (!io_parks() || (until && !timespec_valid(until)))
        return sys_make(call);
    clockid_t clock = until ? (clockid_t)call->arg[time_at + 1] : CLOCK_MONOTONIC;
    struct sys_call attempt = *call;
    attempt.arg[time_at] = (long)&(struct timespec){0};
    attempt.arg[time_at + 1] = clock;
    long result;
    while ((result = sys_make(&attempt)) == -EINTR)
        continue;
    if (result != -ETIMEDOUT)
        return result;
    for (size_t i = 0; i < count; i++)
        if (!(entries[i].flags & FUTEX_PRIVATE_FLAG) && !memory_is_private(entry_word(&entries[i])))
            return helper_call(LANE_ENDLESS, "futex", call, 0);
    return entries_park(env_peek(), entries, count, mask,
                        until ? deadline_at(clock, until) : NEVER);
}

long io_futex2(const struct sys_call *call)
{
    const long *arg = call->arg;
    const struct futex_entry *entries = (const struct futex_entry *)arg[0];
    if (call->number == SYS_futex_waitv)
        return entries_wait(call, 3, entries, (unsigned)arg[1], ADDRESS_ANY);
    if (call->number == SYS_futex_wait)
        return entries_wait(call, 4, &(struct futex_entry){arg[1], arg[0], arg[3], 0}, 1, arg[2]);
    long count = sys_make(call);
    if (count < 0)
        return count;
    if (call->number == SYS_futex_wake)
        return count + parked_wake((uint32_t *)arg[0], arg[1], max_of((int)arg[2] - (int)count, 0));
    return count +
           parked_requeue(entry_word(entries), entry_word(entries + 1), (int)arg[2], (int)arg[3]);
}
