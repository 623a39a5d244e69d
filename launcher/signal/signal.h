/* Signals as the program sees them: dispositions, and each thread's mask and pending set.
 *
 * The monitor really blocks what every thread that is not bound blocks (but see mask_count), and a
 * bound carrier what its thread does, so such a signal waits in the kernel, where signalfd and exec
 * find it. Any other either takes its default action there, or reaches our handler and is queued
 * here for a thread that will have it. */
#ifndef LAUNCHER_SIGNAL_SIGNAL_H
#define LAUNCHER_SIGNAL_SIGNAL_H

#include "launcher/thread/thread.h"

enum { LAST_SIGNAL = 64, STACK_AUTODISARM = (int)(1U << 31) };

#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define FAULT_SIGNALS                                                                              \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |          \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))
/* The kernel aims these at the thread that caused them, so we must always hear of them. */
#define NEVER_BLOCKED                                                                              \
    (FAULT_SIGNALS | SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ) | SIGNAL_BIT(SIGPROF) |             \
     SIGNAL_BIT(SIGVTALRM))

/* launcher/signal/action.c */

/* Takes over the kernel's dispositions. */
void actions_adopt(void (*handler)(int, siginfo_t *, void *));
/* Gives the program's back to the kernel; with `only_ignored`, for a process that will lose its
 * handlers. It writes no memory. */
void actions_hand_back(bool only_ignored);
/* Undoes that, after an exec that failed. */
void actions_reinstall(void);
/* The caller of these three holds threads.lock. */
void action_set(int number, struct action action);
bool action_ignores(int number);
/* Returns the disposition for one delivery, which SA_RESETHAND then resets. */
struct action action_use(int number);
/* Without threads.lock, this may return a disposition that is half changed. */
struct action action_peek(int number);
/* Returns the signals for which the program has a handler that no delivery resets. */
signal_set actions_handled(void);
/* Makes the process die of a fault that it does not handle, as soon as our handler returns. */
void action_die(int number, const siginfo_t *info);
/* Takes the default action: dies, stops or returns. */
void action_take_default(int number, const siginfo_t *info);

/* launcher/signal/route.c */

/* Queues a signal for the thread with this id, or with 0 for the process. Returns 0 or -errno. */
long signal_send(int id, const siginfo_t *info);
/* Queues what this carrier's handler has caught, and brings its mask up to date. */
void signals_collect(void);
/* Takes the caller's next signal that is not blocked or ignored. */
bool signal_next(siginfo_t *info, struct action *action);
/* Moves the caller's pending signals to the kernel, for exec or dissolving. */
void signals_hand_back(void);
/* After that, and with every signal blocked, makes the caller the taker of a handled signal that is
 * pending in the kernel, and gives its disposition. Returns false if there is none. */
bool signals_claim_native(signal_set among, struct action *action);
/* Drops a signal wherever it is pending. The caller holds threads.lock. */
void signals_discard(int number);
/* Releases threads.lock, after pending signals may have been taken or discarded. */
void signals_unlock(void);

/* Interrupts the thread as a signal would, until it answers. This releases threads.lock. */
void thread_summon(struct thread *thread);
/* Makes the thread, which may be NULL, heed its alerts wherever it waits. Releases threads.lock. */
void thread_interrupt(struct thread *thread);
void signals_answer_summons(void);

/* Returns whether the caller or another thread leaves the signal unblocked. */
bool signal_is_heard(int number);
/* Returns what this carrier should really block. */
signal_set signals_kernel_mask(void);

/* Some signalfd reads each of these signals. */
extern INTERNAL signal_set signalfd_signals;
/* Adds to those, and moves the caller's pending ones to the kernel, where a signalfd finds them. */
void signals_note_signalfd(signal_set signals);

/* launcher/signal/mask.c */

/* Starts keeping the signals of a process that has one thread. Returns whether the kernel holds a
 * signal that the main thread could read only on the first carrier. */
bool signals_adopt(struct thread *first, signal_set mask);
/* Gives a new thread its parent's mask. The caller holds threads.lock. */
void signals_inherit(struct thread *thread, const struct thread *parent);
/* A thread that is ending calls this, and takes no more signals. */
void signals_leave(struct thread *thread);
/* The caller has come to its own carrier, whose mask follows its own from now on. */
void signals_bind(void);
/* The calling carrier takes no more signals, but for SIGNAL_POKE. */
void signals_close(void);

/* From now on these wait in the kernel while every thread blocks them. That must be so before one
 * loses its handler, or a signalfd reads it. */
void signals_keep_in_kernel(signal_set signals);

/* Sets the caller's mask. */
void mask_set(signal_set mask);
/* Puts back the caller's mask after a call that had one of its own. */
void mask_restore(void);

/* Returns once every signal that the process has been sent so far is pending or has been taken. */
void signals_catch_up(void);
signal_set signals_pending(void);
long signal_wait(const signal_set *set, siginfo_t *info, const struct timespec *timeout);

bool signal_is_on_alternate_stack(const char *sp);

#endif
