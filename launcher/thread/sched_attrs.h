/* A thread's priority and affinity. They are remembered and not applied, since they would hold for
 * every thread. A process that the thread starts does get them. threads.lock guards them. */
#ifndef LAUNCHER_THREAD_SCHED_ATTRS_H
#define LAUNCHER_THREAD_SCHED_ATTRS_H

#include "launcher/thread/handler.h"
#include "launcher/thread/thread.h"

call_handler sched_setaffinity_call, sched_getaffinity_call, sched_setparam_call,
    sched_getparam_call, sched_setscheduler_call, sched_getscheduler_call, sched_setattr_call,
    sched_getattr_call, setpriority_call, getpriority_call, ioprio_set_call, ioprio_get_call;

/* Gives the thread's attributes to the calling kernel thread. Writes no memory. */
void sched_attrs_apply(const struct thread *thread);

/* The caller holds threads.lock. Returns false if memory has run out. */
bool sched_attrs_inherit(struct thread *thread, const struct thread *parent);
void sched_attrs_free(struct thread *thread);

#endif
