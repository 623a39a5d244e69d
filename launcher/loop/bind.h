/* Giving a thread a kernel thread of its own for good. That is how it gets anything that the kernel
 * keeps for each of its threads: rights, a priority, a timer, or its name on a shared lock. */
#ifndef LAUNCHER_LOOP_BIND_H
#define LAUNCHER_LOOP_BIND_H

#include "launcher/thread/carrier.h"

enum binding {
    BIND_OBJECT, /* The kernel thread will own something, which new threads do not inherit. */
    BIND_RIGHTS, /* It will differ from the others, and so the thread's children are bound too. */
};

/* Binds the thread with this id, unless it is bound. Returns the id of its kernel thread, -ESRCH or
 * -EAGAIN. The thread moves there before it runs the program's code again. */
long thread_bind(int id, enum binding binding);

/* Makes a call that names the thread in `*id_argument`, and changes its kernel thread. The thread
 * is bound with BIND_RIGHTS if the call succeeds. */
long thread_bind_by_call(int id, struct sys_call *call, long *id_argument);

/* Binds the caller, whose call must be made from its own kernel thread. Returns 0 if it is there.
 * Otherwise the call must end with this result: -EAGAIN, or one that has it made again. */
long thread_require_own(enum binding binding);

/* Starts a bound carrier with the caller's rights, which waits for its thread; or returns NULL. */
struct carrier *carrier_reserve(void);
void carrier_release(struct carrier *carrier);

#endif
