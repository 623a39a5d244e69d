/* The kernel threads under the program: those that carry its threads, and helpers. libc knows only
 * the first, so the others have a blank TLS block and call nothing in libc that needs one. */
#ifndef LAUNCHER_THREAD_CARRIER_H
#define LAUNCHER_THREAD_CARRIER_H

#include "core/routine.h"
#include "io/interrupt.h"
#include "launcher/thread/stack.h"

#include <ucontext.h>

/* glibc's own use of this signal never reaches the kernel here. It also brings a carrier its time
 * slice, and requests from the others. */
#define SIGNAL_POKE SIGNAL_INTERRUPT

struct carrier {
    struct link link;
    int id; /* the kernel clears it when the thread has ended */
    int first_id;
    env_t *env; /* NULL for a helper */
    char *tls;
    struct stack *stack, *signal_stack;
    void *(*fn)(void *);
    void *arg;
    int slice_timer;
    int64_t charged_at, charged; /* when, and up to what CPU time, threads have been charged */
    struct thread *running, *buried;
    struct guard_holder guards;
    struct dropped_stack dropped;

    const struct sys_call *request;
    long answer;
    /* A poke is on its way. They queue and nest, so a storm of them would overflow the stack. */
    bool poked;

    /* Written by its signal handlers. */
    bool slice_over, timers_fired, mask_stale;
    int has_caught; /* or has a timer that has fired */
    signal_set caught;
    siginfo_t infos[__SIGRTMIN - 1];
    /* Signals that queue. Each is blocked once caught, but the return of a handler that it had
     * interrupted can undo that. */
    unsigned ring_in, ring_out;
    siginfo_t ring[64];
};

extern INTERNAL THREAD_LOCAL struct carrier *carrier_self;
/* The one whose id is the process's. Only it takes the process's signals. */
extern INTERNAL struct carrier *carrier_first;
/* How many carry threads: the -j option. */
extern INTERNAL int carrier_count;

/* Makes the calling kernel thread the first carrier. Returns its env, or NULL. */
env_t *carrier_adopt(void);
/* From now on its system calls trap, and its threads are preempted. */
void carrier_engage(void);

/* Starts the other carriers, unless they are running. */
void carriers_start(void);
/* Moves the caller, the only thread, to the first carrier, and ends every other kernel thread. */
void carriers_stop(void);

/* Has one kernel thread make the call, or every one. Returns the result, which must be the same. */
long carrier_call(struct carrier *carrier, const struct sys_call *call);
long carriers_call(const struct sys_call *call);
/* The handler's side of those. */
void carrier_serve(ucontext_t *context);

int64_t carrier_cpu_time(void);
/* Adds to the running thread's CPU time. */
void carrier_charge(bool exactly);

/* Makes the carrier of `env` look at its running thread. */
void carrier_poke(const env_t *env);

/* While it is held, no kernel thread starts or gets a request. */
extern INTERNAL spin_t carriers_lock;

uint32_t protection_keys_read(void);

#endif
