#include "inject.h"

#include "base/kthread.h"
#include "base/pool.h"
#include "base/stack.h"
#include "base/sys.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(pool_alloc);
WRAPPED(pool_zalloc);
WRAPPED(pool_grow);
WRAPPED(pool_free);
WRAPPED(stack_new);
WRAPPED(stack_new_or_borrower);
WRAPPED(sys_map);
WRAPPED(sys_map_aligned);
WRAPPED(sys_gate);
WRAPPED(sys_gate_unless);

/* The kernel polls fewer descriptors than this without allocating. */
enum { POLLED_ON_STACK = 30 };

static enum fault_kind failing = FAULT_KINDS;
static long seen, first_failed, last_failed, held;
static bool injected;

void inject_faults(enum fault_kind kind, int skipped, int count)
{
    store_ordered(&seen, 0);
    store_ordered(&first_failed, skipped);
    store_ordered(&last_failed, (long)skipped + count - 1);
    store_ordered(&injected, false);
    store_ordered(&failing, kind);
}

void inject_nothing(void)
{
    inject_faults(FAULT_KINDS, 0, 0);
}

bool faults_injected(void)
{
    return load_ordered(&injected);
}

static bool fails_now(enum fault_kind kind)
{
    if (load_ordered(&failing) != kind)
        return false;
    long number = fetch_add(&seen, 1);
    if (number < load_ordered(&first_failed) || number > load_ordered(&last_failed))
        return false;
    store_ordered(&injected, true);
    return true;
}

#define UNLESS_FAILED(allocation) (fails_now(FAULT_ALLOCATION) ? NULL : (allocation))

/* sync/address.c calls these instead, since its table never shrinks. */
void *lasting_pool_alloc(size_t size)
{
    return UNLESS_FAILED(__real_pool_alloc(size));
}

void *lasting_pool_zalloc(size_t size)
{
    return UNLESS_FAILED(__real_pool_zalloc(size));
}

void lasting_pool_free(void *memory, size_t size)
{
    __real_pool_free(memory, size);
}

static void *counted(void *memory, size_t size, int sign)
{
    if (memory)
        fetch_add(&held, sign * (long)pool_round(size));
    return memory;
}

void *__wrap_pool_alloc(size_t size)
{
    return counted(lasting_pool_alloc(size), size, 1);
}

void *__wrap_pool_zalloc(size_t size)
{
    return counted(lasting_pool_zalloc(size), size, 1);
}

void *__wrap_pool_grow(void *memory, size_t old_size, size_t new_size)
{
    void *larger = UNLESS_FAILED(__real_pool_grow(memory, old_size, new_size));
    if (larger)
        counted(memory, old_size, -1);
    return counted(larger, new_size, 1);
}

void __wrap_pool_free(void *memory, size_t size)
{
    __real_pool_free(counted(memory, size, -1), size);
}

long bytes_held(void)
{
    /* An arena whose first stack failed waits for the next purge. */
    while (stack_purge())
        continue;
    return load_ordered(&held);
}

struct stack *__wrap_stack_new(unsigned size_class)
{
    return UNLESS_FAILED(__real_stack_new(size_class));
}

struct stack *__wrap_stack_new_or_borrower(unsigned size_class)
{
    return UNLESS_FAILED(__real_stack_new_or_borrower(size_class));
}

void *__wrap_sys_map(size_t size)
{
    return UNLESS_FAILED(__real_sys_map(size));
}

void *__wrap_sys_map_aligned(size_t size)
{
    return UNLESS_FAILED(__real_sys_map_aligned(size));
}

/* An error that the kernel can give this call when its arguments are right, or 0. */
static int possible_error(const struct sys_call *call)
{
    const long *arg = call->arg;
    switch (call->number) {
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_readv:
    case SYS_writev:
    case SYS_preadv:
    case SYS_pwritev:
    case SYS_preadv2:
    case SYS_pwritev2:
    case SYS_recvfrom:
    case SYS_recvmsg:
        return ENOMEM;
    case SYS_madvise:
        return arg[2] == MADV_DONTNEED ? 0 : ENOMEM;
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        return arg[1] > POLLED_ON_STACK ? ENOMEM : 0;
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
        return ENOBUFS;
    case SYS_accept4:
    case SYS_openat:
    case SYS_epoll_create1:
    case SYS_eventfd2:
    case SYS_timerfd_create:
    case SYS_signalfd4:
    case SYS_pidfd_open:
        return EMFILE;
    case SYS_fcntl:
        return arg[1] == F_DUPFD_CLOEXEC ? EMFILE : 0;
    case SYS_epoll_ctl:
        return arg[1] == EPOLL_CTL_ADD ? ENOSPC : 0;
    case SYS_epoll_pwait:
        return arg[3] ? EINTR : 0;
    case SYS_futex:
        return (arg[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ? EINTR : 0;
    case SYS_membarrier:
        return EPERM;
    case SYS_fsync:
        return EIO;
    case SYS_flock:
        return ENOLCK;
    default:
        return 0;
    }
}

static int error_now(const struct sys_call *call)
{
    int error = possible_error(call);
    return error && fails_now(FAULT_SYSTEM_CALL) ? error : 0;
}

long __wrap_sys_gate(long a, long b, long c, long d, long e, long f, long number)
{
    int error = error_now(&(struct sys_call){number, {a, b, c, d, e, f}});
    return error ? -error : __real_sys_gate(a, b, c, d, e, f, number);
}

long __wrap_sys_gate_unless(const struct sys_call *call, const int *stop)
{
    int error = error_now(call);
    return error ? -error : __real_sys_gate_unless(call, stop);
}

__typeof__(kthread_start) __real_kthread_start;

int __wrap_kthread_start(enum kthread_kind kind, void *(*fn)(void *), void *arg, pthread_t *thread)
{
    return fails_now(FAULT_SYSTEM_CALL) ? EAGAIN : __real_kthread_start(kind, fn, arg, thread);
}
