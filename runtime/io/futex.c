/* futex(2) on the address queues. A word that another process can reach must still go to the
 * kernel. */
#include "core/handler.h"
#include "core/wait.h"
#include "io/helper.h"
#include "io/io.h"
#include "sync/address.h"

#include <fcntl.h>
#include <linux/futex.h>

bool io_all_threads_are_coroutines;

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

static long futex_wake(uint32_t *word, int private, uint32_t mask, int count)
{
    if (!mask)
        return -EINVAL;
    count = max_of(count, 1);
    int woken = handler_depth ? 0 : address_wake(word, mask, count);
    if (woken == count || (private && io_all_threads_are_coroutines))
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
        return io_parks() ? futex_wait(&call, ADDRESS_ANY) : sys_make(&call);
    case FUTEX_WAIT_BITSET:
        return io_parks() ? futex_wait(&call, value3) : sys_make(&call);
    case FUTEX_WAKE:
        return futex_wake(word, private, ADDRESS_ANY, (int)value);
    case FUTEX_WAKE_BITSET:
        return futex_wake(word, private, value3, (int)value);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE: {
        /* The kernel checks the arguments and the value, and moves its own waiters. */
        long count = sys_make(&call);
        if (count >= 0 && !handler_depth) {
            count += address_wake(word, ADDRESS_ANY, (int)value);
            count += address_requeue(word, word2, (int)(intptr_t)timeout);
        }
        return count;
    }
    case FUTEX_WAKE_OP: {
        /* It does the arithmetic too, but does not say how the comparison went. A wake too many is
         * always allowed. */
        long count = sys_make(&call);
        if (count >= 0 && !handler_depth)
            count += address_wake(word, ADDRESS_ANY, max_of((int)value, 1)) +
                     address_wake(word2, ADDRESS_ANY, max_of((int)(intptr_t)timeout, 1));
        return count;
    }
    default:
        return sys_make(&call);
    }
}
