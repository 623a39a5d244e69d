/* The program's dispositions, and what the kernel has in their place. */
#include "launcher/signal/signal.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/stats.h"
#include "launcher/thread/wind_up.h"

#define IGNORED_BY_DEFAULT                                                                         \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT))
#define STOPPING                                                                                   \
    (SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGSTOP))

static void (*our_handler)(int, siginfo_t *, void *);
/* threads.lock guards changes to these two. */
static signal_set handled;
static struct action actions[LAST_SIGNAL + 1];

static bool is_ignored(const struct action *action)
{
    return (void *)action->handler == (void *)SIG_IGN;
}

/* Returns whether the kernel has our handler. */
static bool is_caught(int number)
{
    signal_set bit = SIGNAL_BIT(number);
    if (number == SIGSYS || number == SIGNAL_POKE || action_has_handler(&actions[number]))
        return true;
    bool fatal = !(bit & (UNBLOCKABLE | IGNORED_BY_DEFAULT | STOPPING));
    return !is_ignored(&actions[number]) && (bit & NEVER_BLOCKED || (fatal && stats.wanted));
}

static void action_install(int number)
{
    struct action action = actions[number];
    bool stays = action_has_handler(&action) && !(action.flags & SA_RESETHAND);
    store_relaxed(&handled, (handled & ~SIGNAL_BIT(number)) | (stays ? SIGNAL_BIT(number) : 0));
    if (is_caught(number)) {
        /* Our handler of these is left without sigreturn, so it must not change the mask. */
        bool direct = SIGNAL_BIT(number) & FAULT_SIGNALS || number == SIGNAL_POKE;
        action = (struct action){
            .handler = our_handler,
            .flags = SA_SIGINFO | SA_RESTART | ACTION_HAS_RESTORER |
                     (action.flags & (SA_NOCLDSTOP | SA_NOCLDWAIT)) | (direct ? SA_NODEFER : 0) |
                     SA_ONSTACK,
            .restorer = sys_gate_sigreturn,
            .mask = direct ? 0 : ~(FAULT_SIGNALS | SIGNAL_BIT(SIGNAL_POKE)),
        };
    }
    kernel_action(number, &action, NULL);
}

void actions_reinstall(void)
{
    for (int number = 1; number <= LAST_SIGNAL; number++)
        if (is_caught(number))
            action_install(number);
}

void actions_adopt(void (*handler)(int, siginfo_t *, void *))
{
    our_handler = handler;
    store_relaxed(&handled, 0);
    for (int number = 1; number <= LAST_SIGNAL; number++)
        kernel_action(number, NULL, &actions[number]);
    actions_reinstall();
}

void actions_hand_back(bool only_ignored)
{
    for (int number = 1; number <= LAST_SIGNAL; number++)
        if (is_caught(number) && (!only_ignored || is_ignored(&actions[number])))
            kernel_action(number, &actions[number], NULL);
}

bool action_ignores(int number)
{
    const struct action *action = &actions[number];
    return is_ignored(action) || (!action->handler && SIGNAL_BIT(number) & IGNORED_BY_DEFAULT);
}

void action_set(int number, struct action action)
{
    actions[number] = action;
    actions[number].mask &= ~UNBLOCKABLE;
    action_install(number);
}

struct action action_use(int number)
{
    struct action action = actions[number];
    /* A thread that is cancelled in libc's handler for a change of ids never answers, and the
     * process hangs. Here that handler takes long enough for it to happen. */
    action.mask |= number == SIGNAL_POKE ? SIGNAL_BIT(__SIGRTMIN) : 0;
    if (action_has_handler(&action) && action.flags & SA_RESETHAND) {
        actions[number].handler = NULL;
        action_install(number);
    }
    return action;
}

struct action action_peek(int number)
{
    return actions[number];
}

signal_set actions_handled(void)
{
    return load_relaxed(&handled);
}

void action_die(int number, const siginfo_t *info)
{
    /* The signal is held back until the handler returns, so that a core file shows the fault
     * itself. */
    signal_set bit = SIGNAL_BIT(number);
    sys(rt_sigprocmask, SIG_BLOCK, &bit, NULL, sizeof bit);
    kernel_action(number, &(struct action){0}, NULL);
    sys(rt_tgsigqueueinfo, threads.process_id, carrier_self->id, number, info);
    process_wind_up();
}

void action_take_default(int number, const siginfo_t *info)
{
    signal_set bit = SIGNAL_BIT(number), mask;
    if (bit & IGNORED_BY_DEFAULT)
        return;
    if (!(bit & STOPPING))
        process_wind_up();
    kernel_action(number, &(struct action){0}, NULL);
    sys(rt_sigprocmask, SIG_UNBLOCK, &bit, &mask, sizeof mask);
    if (sys(rt_tgsigqueueinfo, threads.process_id, carrier_self->id, number, info))
        sys(tgkill, threads.process_id, carrier_self->id, number);
    /* The process has been stopped and continued; or it is process 1, which ignores what it does
     * not handle.
     */
    mask_replace(mask, NULL);
    spin_take(&threads.lock);
    action_install(number);
    spin_drop(&threads.lock);
}
