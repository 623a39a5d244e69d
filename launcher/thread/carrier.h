/* A carrier is one of the process's kernel threads. libc knows of none but the first, so each has a
 * blank TLS block of ours, and calls nothing in libc that needs one.
 *
 * Every carrier has one env. That is a loop's, which many threads share, or a private one, which
 * holds at most one thread. */
#ifndef LAUNCHER_THREAD_CARRIER_H
#define LAUNCHER_THREAD_CARRIER_H

#include "base/guard.h"
#include "base/sys.h"
#include "core/routine.h"
#include "launcher/thread/stack.h"

#include <ucontext.h>

/* One carrier sends this to another to make it look at its thread. glibc keeps the signal from
 * programs, and its own use of it never reaches the kernel here. */
enum { SIGNAL_POKE = 33 };

/* A carrier that catches its calls never blocks more than this. With some clock sources the vDSO
 * makes a system call to read the time, and a trap with SIGSYS blocked ends the process. */
#define ALL_BUT_TRAPS (~SIGNAL_BIT(SIGSYS))

/* Values of carrier.state. Any other value is a private env, which another carrier has left in
 * exchange for this one's loop. It can do that only in the state CARRIER_AWAY. */
enum {
    CARRIER_IN_RUNTIME,
    CARRIER_AWAY, /* Its thread is in the program or the kernel, and does not touch the env. */
};

struct carrier {
    uintptr_t state;
    env_t *env;
    struct thread *running;
    struct loop *loop;   /* The loop that it drives, or NULL. */
    struct thread *solo; /* The thread in its private env, or NULL. */
    /* A bound carrier serves one thread, whose rights and priority it has, and ends with it. */
    bool bound;
    bool closed;             /* It takes no more signals. */
    bool reserved;           /* It is bound, and its thread has yet to come or to end. */
    struct thread *bound_to; /* This is that thread, once it has come and until it ends. */
    /* The kernel would send a child its parent-death signal if this carrier ended. */
    bool has_children;

    struct link link; /* carriers_lock guards this, `id` and `diverged`. */
    int id;
    bool diverged; /* Its rights are its thread's, and no longer follow the monitor's. */
    int alive;     /* The kernel clears this when the kernel thread ends. */
    char *tls;
    struct stack *stack, *signal_stack;
    void (*main)(void *);
    struct guard_holder guards;
    struct dropped_stack dropped;

    /* loop/drive.c owns these. */
    struct link idle_link;
    struct loop *errand; /* The loop that it has been asked to take over. */
    uint32_t alarm;
    void (*deferred)(struct thread *); /* What the driver does with `leaver`. */
    struct thread *leaver;
    int64_t solo_since; /* Its CPU time when its thread last began to run alone. */

    /* thread/cpu_time.c owns these. */
    int64_t charged_at, charged;
    bool charge_due;

    /* Other carriers write these, and the handler of SIGNAL_POKE reads them. */
    const struct sys_call *request;
    long answer;
    uint32_t answered;
    bool poked; /* Pokes queue and nest, so only one is sent at a time. */

    /* Its own signal handlers write these. */
    bool mask_stale;
    int has_caught;
    signal_set caught;
    siginfo_t infos[__SIGRTMIN - 1];
    /* This holds the signals that queue. Each is blocked once it is caught, but the return of a
     * handler that it had interrupted can undo that. */
    unsigned ring_in, ring_out;
    siginfo_t ring[64];
};

extern INTERNAL THREAD_LOCAL struct carrier *carrier_self;
/* The first carrier has the process's id. It runs no thread but the main one, once that is bound.
 */
extern INTERNAL struct carrier *carrier_first;
/* The monitor runs no thread. It watches the loops, takes the process's signals, and has the rights
 * that threads have until they are bound. It is the first carrier until the main thread needs that.
 */
extern INTERNAL struct carrier *carrier_monitor;
/* While this is held, no carrier starts, is poked or gets a request. */
extern INTERNAL spin_t carriers_lock;

/* Returns a carrier that has no kernel thread yet, or NULL if memory has run out. */
struct carrier *carrier_new(void);
/* Gives it a kernel thread with the caller's rights, which runs main(NULL) with its system calls
 * caught. If there is none to be had, this frees the carrier and returns false. */
bool carrier_start(struct carrier *carrier, void (*main)(void *));
/* Makes the calling kernel thread the first carrier and the monitor. */
void carrier_adopt(struct carrier *first);
/* A bound carrier calls this when its thread comes. Until then carriers_call includes it, because
 * the thread may be changing its ids on another carrier. */
void carrier_diverge(void);
/* Starts or stops catching the caller's system calls. Returns 0 or -errno. */
long carrier_catch_calls(bool on);
/* Frees a carrier that has no kernel thread, or the first one after its last use. */
void carrier_free(struct carrier *carrier);
[[noreturn]] void carrier_exit(void);
/* Returns once only `count` carriers have a kernel thread. */
void carriers_await_count(size_t count);
/* The child of a fork calls this, since it has none of its parent's carriers. */
void carriers_forget(void);

/* Returns the carrier's CPU time, or 0 if it has ended. */
int64_t carrier_cpu_time(const struct carrier *carrier);

/* Sleeps until carrier_alarm(alarm), a signal or the deadline. The caller then looks for work. */
void carrier_sleep(uint32_t *alarm, int64_t deadline);
void carrier_alarm(uint32_t *alarm);

/* Has the monitor call fn(arg) once it has collected its signals, and returns the result. The
 * caller holds no lock. */
long carrier_ask_monitor(long (*fn)(void *), void *arg);
/* The monitor sleeps on this alarm, and calls these two around collecting its signals. */
extern INTERNAL uint32_t monitor_alarm;
bool carrier_take_question(void);
void carrier_answer(void);
/* Returns true only if the kernel has the monitor in carrier_sleep, and so in no handler. */
bool monitor_is_in_sleep(void);

/* Has one carrier make a call, wherever it is. Returns the result. */
long carrier_call(struct carrier *carrier, const struct sys_call *call);
/* Has every carrier that has not diverged make the call. The process ends if their results differ.
 */
long carriers_call(const struct sys_call *call);
/* The handler of SIGNAL_POKE calls this. */
void carrier_serve(void);

/* Each thread has its own rights to protection keys, where the processor has those. */
extern INTERNAL bool has_protection_keys;
void protection_keys_detect(void);

INLINE uint32_t protection_keys_read(void)
{
    uint32_t keys = 0;
    if (has_protection_keys)
        __asm__ volatile("rdpkru" : "=a"(keys) : "c"(0) : "edx");
    return keys;
}

/* Interrupts whatever the carrier is doing. */
void carrier_poke(struct carrier *carrier);

#endif
