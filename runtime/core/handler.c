#include "core/handler.h"

#include "base/real.h"
#include "base/sys.h"
#include "core/env.h"

enum { OUR_FLAGS = SA_SIGINFO | SA_ONSTACK };

typedef void (*handler_fn)(int, siginfo_t *, void *);

THREAD_LOCAL unsigned handler_depth;
uint32_t handler_runs, handler_listeners;

/* This is what the program asked for, wherever the kernel has handler_run. */
static struct {
    handler_fn fn;
    int flags;
} wanted[NSIG];

static bool (*fault_check)(siginfo_t *info, void *context);
static THREAD_LOCAL routine_t *unhooked;
static long process_id;

static bool is_function(handler_fn fn)
{
    return (void *)fn != (void *)SIG_DFL && (void *)fn != (void *)SIG_IGN;
}

static void hooks_restore(void)
{
    if (unhooked)
        unhooked->hooks = true;
    unhooked = NULL;
}

static void die_of(int number, siginfo_t *info)
{
    REAL(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    /* A real fault happens again on return, which leaves the right state in a core file. */
    if (info->si_code <= 0 || info->si_code == SI_KERNEL)
        (void)raise(number);
}

static void handler_run(int number, siginfo_t *info, void *context)
{
    bool (*check)(siginfo_t *, void *) = number == SIGSEGV ? load_acquire(&fault_check) : NULL;
    bool fatal = check && check(info, context);
    handler_fn fn = load_acquire(&wanted[number].fn);
    if (is_function(fn)) {
        routine_t *co = routine_peek();
        unsigned depth = handler_depth++;
        if (co && co->hooks) {
            co->hooks = false;
            unhooked = co;
        }
        /* A handler of one argument ignores the other two. */
        fn(number, info, context);
        handler_depth = depth;
        if (!depth)
            hooks_restore();
        fetch_add(&handler_runs, 1);
        if (load_ordered(&handler_listeners))
            env_request_all(REQUEST_CALL);
    } else {
        fatal = fatal || (void *)fn == (void *)SIG_DFL || info->si_code > 0;
    }
    if (fatal)
        die_of(number, info);
}

int handler_action(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number <= 0 || number >= NSIG)
        return REAL(sigaction)(number, action, old);
    handler_fn old_fn = load_relaxed(&wanted[number].fn);
    int old_flags = load_relaxed(&wanted[number].flags);
    bool watched = number == SIGSEGV && load_relaxed(&fault_check);
    struct sigaction ours;
    if (action && action->sa_sigaction != handler_run &&
        (watched || is_function(action->sa_sigaction)) && !handler_in_vfork_child()) {
        store_relaxed(&wanted[number].flags, action->sa_flags);
        store_release(&wanted[number].fn, action->sa_sigaction);
        ours = *action;
        ours.sa_sigaction = handler_run;
        ours.sa_flags |= watched ? OUR_FLAGS : SA_SIGINFO;
        action = &ours;
    }
    int result = REAL(sigaction)(number, action, old);
    if (!result && old && old->sa_sigaction == handler_run) {
        old->sa_sigaction = old_fn;
        old->sa_flags = (old->sa_flags & ~OUR_FLAGS) | (old_flags & OUR_FLAGS);
    }
    return result;
}

void handler_watch_faults(bool (*check)(siginfo_t *info, void *context))
{
    struct sigaction present;
    if (!exchange(&fault_check, check) && !handler_action(SIGSEGV, NULL, &present))
        handler_action(SIGSEGV, &present, NULL);
}

void handler_jump(void)
{
    handler_depth = 0;
    hooks_restore();
}

bool handler_in_vfork_child(void)
{
    return process_id && sys(getpid, 0) != process_id;
}

void handler_after_fork(void)
{
    process_id = sys(getpid, 0);
}
