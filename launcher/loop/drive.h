/* What a carrier does between threads, and how threads and loops pass from one carrier to another.
 *
 * A thread is in one of three places. On a loop it shares a carrier with the other threads there.
 * Solo, it has the carrier that it would not give back, until it next waits. Bound, it has a
 * carrier of its own for good, and waits in the kernel. */
#ifndef LAUNCHER_LOOP_DRIVE_H
#define LAUNCHER_LOOP_DRIVE_H

#include "core/host.h"
#include "launcher/loop/loop.h"
#include "launcher/thread/thread.h"

/* A solo thread's wait for a futex ends with this when the thread should go on waiting on a loop.
 */
enum { WAIT_ON_A_LOOP = EXDEV };

/* The main function of a carrier that is not the monitor. It keeps nothing on its stack that
 * another call of it could not do without. */
[[noreturn]] void carrier_drive(void *unused);

/* Starts the first loop, or all those of the -j option. Returns NULL, or why it could not. */
const char *loops_start(void);
/* Tells every carrier that is not bound to end. The caller is bound, as is every other thread. */
void loops_stop(void);
/* Returns the loop for a new thread. */
struct loop *loop_for_child(const struct thread *parent);

/* Asks an idle or new carrier to take over the loop, if it is still at this count of switches when
 * that one gets there. Returns false if there is no kernel thread to be had. */
bool loop_relieve(struct loop *loop, uint64_t switches);

/* Hands `env` a thread that is not running and is in no queue. */
void thread_post(struct thread *thread, env_t *env);
/* Switches away from the calling thread, and then has the driver call deferred(thread). */
void thread_leave(void (*deferred)(struct thread *));
/* Moves the calling thread from a private env to its loop. Returns false if it is on one, or bound.
 */
bool thread_rejoin(void);
/* Call before a wait that a private env can serve. Only a thread that mostly computes stays solo.
 */
void thread_before_brief_wait(void);
/* Puts the calling thread where it belongs before it goes back to the program. */
void thread_settle(void);
/* runtime_leave, for a thread that is about to block or compute: its loop is taken over at once.
 * Returns as loop_relieve does. */
bool runtime_leave_for_long(void);
/* Finishes what the calling carrier's last thread has left to it. */
void carrier_collect_leaver(void);

void carrier_on_switch(env_t *env, routine_t *to);
void carrier_on_relieved(env_t *private_env);

/* A thread calls this before it touches the runtime's state. Its env may have changed since it
 * called runtime_leave. */
INLINE void runtime_enter(void)
{
    struct carrier *self = carrier_self;
    if (!load_relaxed(&self->state))
        return;
    uintptr_t state = exchange(&self->state, CARRIER_IN_RUNTIME);
    if (unlikely(state > CARRIER_AWAY))
        carrier_on_relieved((env_t *)state);
}

/* From here on, another carrier may take the caller's loop. */
INLINE void runtime_leave(void)
{
    store_release(&carrier_self->state, CARRIER_AWAY);
}

#endif
