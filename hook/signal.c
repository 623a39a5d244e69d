/* These hooks install signal handlers, jump out of them, or wait for a signal. */
#include "core/handler.h"
#include "hook/hook.h"
#include "sync/address.h"

#include <setjmp.h>
#include <unistd.h>

/* This mask marks the waits that any signal handler ends. A handler may not wake a coroutine, so it
 * asks the loops to call wake_for_handlers. */
enum { WOKEN_BY_HANDLERS = 1 << 30 };

static void wake_for_handlers(env_t *env)
{
    (void)env;
    address_wake_deferred();
    address_wake_marked(WOKEN_BY_HANDLERS);
}

__attribute__((constructor(101))) static void signal_init(void)
{
    store_relaxed(&interposer.after_handlers, wake_for_handlers);
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return handler_action(number, action, old);
}

static sighandler_t handler_replace(int number, sighandler_t handler, int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
    if (handler == SIG_ERR || (!(flags & SA_NODEFER) && sigaddset(&action.sa_mask, number))) {
        errno = EINVAL;
        return SIG_ERR;
    }
    return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    return handler_replace(number, handler, SA_RESTART);
}

/* This is what `signal` means to a program that is compiled as strict ISO C. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return handler_replace(number, handler, SA_RESETHAND | SA_NODEFER);
}

HOOK_ALIAS(sysv_signal, __sysv_signal);
HOOK_ALIAS(bsd_signal, signal) __attribute__((nothrow, leaf));
HOOK_ALIAS(ssignal, signal);

void __longjmp_chk(sigjmp_buf target, int value) __attribute__((noreturn));

#define HOOK_JUMP(name)                                                                            \
    EXPORT void name(sigjmp_buf target, int value)                                                 \
    {                                                                                              \
        handler_jump();                                                                            \
        REAL(name)(target, value);                                                                 \
        unreachable();                                                                             \
    }

HOOK_JUMP(longjmp)
HOOK_JUMP(siglongjmp)
HOOK_JUMP(_longjmp)
HOOK_JUMP(__longjmp_chk)

static long handler_await(void)
{
    routine_t *co = routine_peek();
    fetch_add(&handler_listeners, 1);
    uint32_t runs = load_ordered(&handler_runs);
    int error;
    while (
        !(error = address_wait(co->env, &handler_runs, runs, WOKEN_BY_HANDLERS, "signal", NEVER)))
        continue;
    fetch_add(&handler_listeners, -1);
    return error == EAGAIN ? -EINTR : -error;
}

static long suspend(const signal_set *mask)
{
    signal_set blocked;
    sys(rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    return blocked & ~*mask ? io_poll(NULL, 0, NEVER, mask) : handler_await();
}

HOOK_EITHER(int, pause, (void), handler_await(), (hook_before_sleep(-1), REAL(pause)()))
HOOK(int, sigsuspend, (const sigset_t *mask), (mask), suspend((const signal_set *)mask))

static long signal_await(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    long number = io_sigtimedwait((const signal_set *)set, info, timeout, sizeof(signal_set));
    /* libc makes the same change, since its raise calls tgkill. */
    if (number > 0 && info && info->si_code == SI_TKILL)
        info->si_code = SI_USER;
    return number;
}

HOOK(int, sigtimedwait, (const sigset_t *set, siginfo_t *info, const struct timespec *timeout),
     (set, info, timeout), signal_await(set, info, timeout))
HOOK(int, sigwaitinfo, (const sigset_t *set, siginfo_t *info), (set, info),
     signal_await(set, info, NULL))

EXPORT int sigwait(const sigset_t *set, int *number)
{
    if (!io_parks())
        return REAL(sigwait)(set, number);
    long result = signal_await(set, NULL, NULL);
    if (result > 0)
        *number = (int)result;
    return result > 0 ? 0 : (int)-result;
}
